package basefile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Command is one statement of a before_command or after_command.
type Command struct {
	SQL  string
	Line int
}

var (
	settingSyntax = regexp.MustCompile(`(?s)^([\w.-]+)\s*=\s*(.*)$`)
	// A mistyped command must not pass for a comment, or the load would run without it.
	nearCommand = regexp.MustCompile(`(?i)^(bef|aft|pre|post)[a-z]*[ _.-]?(comm?and|cmd|sql)\w*\s*[=:]|^(before|after)_command\s+(` + transactional + `)\b`)

	sqlToken        = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|/\*.*?\*/|(?:--\s|#).*|;`)
	transactionalRE = regexp.MustCompile(`(?i)^[\s(]*(` + transactional + `)\b`)
	// MariaDB's SET STATEMENT … FOR can lead any statement.
	committingSet = regexp.MustCompile(`(?is)^\s*SET\s+(PASSWORD|DEFAULT\s+ROLE|STATEMENT)\b|^\s*SET\b(.*(?:[\s,.]|@@))?autocommit\s*:?=`)
)

const transactional = `SELECT|INSERT|UPDATE|DELETE|REPLACE|WITH|SET|DO|CALL|(CREATE|DROP)\s+TEMPORARY`

// addSetting reads a leading line, less its # or //.
func (h *Header) addSetting(text string, line int) error {
	text = strings.TrimSpace(text)
	var key, value string
	if match := settingSyntax.FindStringSubmatch(text); match != nil {
		key, value = strings.ToLower(match[1]), match[2]
	}
	var err error
	switch {
	case key == "before_command":
		h.Before, err = appendCommands(h.Before, value, line)
	case key == "after_command":
		h.After, err = appendCommands(h.After, value, line)
	case nearCommand.MatchString(text):
		err = errors.New(`this looks like a command; write "before_command = SQL" or "after_command = SQL"`)
	case key != "":
		h.Settings[key] = value
	}
	return err
}

// appendCommands splits SQL at its semicolons, and refuses a statement that would commit.
func appendCommands(commands []Command, sql string, line int) ([]Command, error) {
	if !utf8.ValidString(sql) {
		return nil, fmt.Errorf("the command %w", errNotUTF8)
	}
	var code strings.Builder // the current statement outside quotes and comments
	start, position := 0, 0
	for _, token := range append(sqlToken.FindAllStringIndex(sql, -1), []int{len(sql), len(sql)}) {
		code.WriteString(sql[position:token[0]] + " ")
		position = token[1]
		if text := sql[token[0]:token[1]]; text != ";" && text != "" {
			if strings.HasPrefix(text, "/*!") || strings.HasPrefix(text, "/*M!") || strings.ContainsAny(text[:1], "'\"`") {
				code.WriteString("? ")
			}
			continue
		}
		if strings.TrimSpace(code.String()) != "" {
			if !transactionalRE.MatchString(code.String()) {
				return nil, errors.New("a command runs inside the load's transaction, so it must start with SELECT, INSERT, UPDATE, DELETE, " +
					"REPLACE, WITH, SET, DO, CALL, CREATE TEMPORARY or DROP TEMPORARY; use DELETE for TRUNCATE, and run other DDL separately")
			}
			if committingSet.MatchString(code.String()) {
				return nil, errors.New("a command runs inside the load's transaction, which this SET could commit; run it separately")
			}
			commands = append(commands, Command{SQL: strings.TrimSpace(sql[start:token[0]]), Line: line})
		}
		code.Reset()
		start = position
	}
	return commands, nil
}
