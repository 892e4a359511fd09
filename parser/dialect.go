package parser

import "strings"

// Dialect holds what decides how a server divides text into tokens. The zero
// value is MySQL with the default sql_mode and UTF-8, where only executable
// comments without a version run.
type Dialect struct {
	// Version is written as in an executable comment: 80402 for 8.4.2.
	Version int
	MariaDB bool

	ansiQuotes, noBackslashEscapes, brackets bool
	doubleByte                               doubleByte
}

// doubleByte is a character set in which a backslash or a backtick can be the
// second byte of a character.
type doubleByte uint8

const (
	gbk doubleByte = iota + 1
	big5
	sjis
)

// WithSession returns d for a session's sql_mode and character_set_client.
func (d Dialect) WithSession(sqlMode, charset string) Dialect {
	d.ansiQuotes = strings.Contains(sqlMode, "ANSI_QUOTES")
	d.noBackslashEscapes = strings.Contains(sqlMode, "NO_BACKSLASH_ESCAPES")
	d.brackets = strings.Contains(sqlMode, "MSSQL")
	switch charset {
	case "gbk", "gb18030":
		d.doubleByte = gbk
	case "big5":
		d.doubleByte = big5
	case "sjis", "cp932":
		d.doubleByte = sjis
	default:
		d.doubleByte = 0
	}
	return d
}

// BackslashEscapes reports whether a backslash escapes inside a string.
func (d Dialect) BackslashEscapes() bool { return !d.noBackslashEscapes }

// DoubleByte reports whether a backslash can be part of another character.
func (d Dialect) DoubleByte() bool { return d.doubleByte != 0 }

// width is the number of bytes to step over at text[i].
func (d *Dialect) width(text string, i int) int {
	if d.doubleByte == 0 || i+1 == len(text) {
		return 1
	}
	lead, trail := text[i], text[i+1]
	low := trail >= 0x40 && trail <= 0x7e
	var pair bool
	switch d.doubleByte {
	case gbk:
		pair = lead >= 0x81 && lead <= 0xfe && (low || trail >= 0x80 && trail <= 0xfe)
	case big5:
		pair = lead >= 0xa1 && lead <= 0xf9 && (low || trail >= 0xa1 && trail <= 0xfe)
	case sjis:
		pair = (lead >= 0x81 && lead <= 0x9f || lead >= 0xe0 && lead <= 0xfc) && (low || trail >= 0x80 && trail <= 0xfc)
	}
	if pair {
		return 2
	}
	return 1
}

// runs reports whether the server executes a comment marked with version.
func (d *Dialect) runs(version int, mariaDBOnly bool) bool {
	if d.MariaDB && !mariaDBOnly && version >= 50700 && version <= 99999 {
		return false // these belong to MySQL releases that MariaDB does not follow
	}
	return version <= d.Version
}
