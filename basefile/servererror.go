package basefile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// The server's error numbers.
const (
	errNull            = 1048
	errDuplicateColumn = 1060
	errDuplicateEntry  = 1062
	errNoDefault       = 1364
	errOverflow        = 1690
)

// quotingErrors rewords the messages that can quote a value. So is any other of SQLSTATE class 22.
var quotingErrors = map[uint16]string{
	errDuplicateEntry: "another row has the same value in a unique index",
	1265:              "the value does not fit the column",
	1267:              "the key has a character that its column's character set lacks",
	1270:              "the key has a character that its column's character set lacks",
	1271:              "the key has a character that its column's character set lacks",
	1292:              "the value is not valid for its type, in this sql_mode and time zone",
	1366:              "the value is not valid for its type or character set",
	1411:              "a function was given a value that it cannot read",
	1525:              "the value is not valid for its type",
	1526:              "the table has no partition for the row",
	3854:              "the value has a character that its column's character set lacks",
	3988:              "the value has a character that its column's character set lacks",
}

// refusals are the other errors that one row causes: constraints and triggers.
var refusals = []uint16{errNull, errNoDefault, 1451, 1452, 1644, 3819, 4025}

// reworded hides an error's message and keeps the error reachable.
type reworded struct {
	message string
	cause   error
}

func (e *reworded) Error() string { return e.message }
func (e *reworded) Unwrap() error { return e.cause }

func errorNumber(err error) uint16 {
	if serverError, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return serverError.Number
	}
	return 0
}

func rewording(err error) (string, bool) {
	serverError, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return "", false
	}
	if message, ok := quotingErrors[serverError.Number]; ok {
		return message, true
	}
	return "a value does not fit its column", string(serverError.SQLState[:2]) == "22"
}

func withoutValues(err error) error {
	if message, ok := rewording(err); ok {
		return &reworded{fmt.Sprintf("%s (server error %d)", message, errorNumber(err)), err}
	}
	return err
}

// isRowFault reports whether an error is one row's doing and left the transaction open.
func isRowFault(err error) bool {
	_, quotes := rewording(err)
	return quotes || slices.Contains(refusals, errorNumber(err)) || errors.Is(err, errIncompleteRow)
}

// MySQL writes column 'c', and MariaDB column `db`.`t`.`c`.
var namedColumn = regexp.MustCompile("(?is).*(?:(?:column|field) (?:`[^`]*`\\.)*['`]|FOREIGN KEY \\(`)([^'`]+)['`]")

// columnNamedIn returns the index of the column that the server's message names, or wholeLine.
func (h *Header) columnNamedIn(err error) int {
	if serverError, ok := errors.AsType[*mysql.MySQLError](err); ok {
		if match := namedColumn.FindStringSubmatch(serverError.Message); match != nil {
			return h.indexOf(match[1])
		}
	}
	return wholeLine
}
