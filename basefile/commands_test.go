package basefile_test

import (
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/basefile"
)

func TestSetThatCouldCommitIsRefused(t *testing.T) {
	for command, refused := range map[string]bool{
		"SET autocommit=0; DELETE FROM t; SET autocommit=1": true,
		"set @a = 1, @@session.AUTOCOMMIT := 1":             true,
		"SET @@autocommit = 1":                              true,
		"SET PASSWORD = 'x'":                                true,
		"SET DEFAULT ROLE NONE TO app":                      true,
		"SET STATEMENT max_statement_time=1 FOR TRUNCATE t": true,
		"SET @autocommit = @@autocommit":                    false,
		"SET @note = 'autocommit = 1'":                      false,
		"UPDATE t SET password = '', autocommit = 1":        false,
	} {
		_, err := basefile.NewReader("d#t#20240131#1#0.txt", strings.NewReader("# before_command = "+command+"\nid\n"), 0)
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "could commit") {
			t.Errorf("%s: got %v", command, err)
		}
	}
}
