package basefile

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// MySQL's limits.
const (
	maxKeyColumns = 16
	maxColumns    = 1017
	maxNameLength = 64
)

// Name is what a file's name says: {db}#{table}#{date}#{key count}#{erase}#{description}.{ext}.
type Name struct {
	Database, Table string
	// Date and Description label the file and have no effect on a load.
	Date        time.Time
	Description string
	// KeyCount is how many leading columns form the primary key.
	KeyCount int
	// Erase resets the file's other columns in every row before the load.
	Erase bool
}

var extension = regexp.MustCompile(`\.[^.#]*$`)

// ParseName reads the last element of a path.
func ParseName(path string) (Name, error) {
	name, err := parseName(extension.ReplaceAllString(filepath.Base(path), ""))
	if err != nil {
		return Name{}, &Error{File: path, Err: fmt.Errorf("file name: %w", err)}
	}
	return name, nil
}

func parseName(stem string) (Name, error) {
	parts := strings.SplitN(stem, "#", 6)
	if len(parts) < 5 {
		return Name{}, errors.New("want {db}#{table}#{date}#{key count}#{erase}#{description}.{ext}, as in shop#stock#20240131#1#0.txt")
	}
	name := Name{Database: parts[0], Table: parts[1]}
	if len(parts) == 6 {
		name.Description = parts[5]
	}
	if err := checkIdentifier(name.Database, false); err != nil {
		return name, fmt.Errorf("the database's name %w", err)
	}
	if err := checkIdentifier(name.Table, false); err != nil {
		return name, fmt.Errorf("the table's name %w", err)
	}
	const layout = "20060102150405"
	digits := strings.NewReplacer("-", "", "_", "", ":", "", ".", "", " ", "", "T", "").Replace(parts[2])
	var err error
	name.Date, err = time.Parse(layout[:min(max(len(digits), 8), len(layout))], digits)
	if err != nil {
		return name, fmt.Errorf("%q is no date such as 20240131 or 20240131153000", parts[2])
	}
	name.KeyCount, err = strconv.Atoi(parts[3])
	if err != nil || name.KeyCount < 1 || name.KeyCount > maxKeyColumns {
		return name, fmt.Errorf("the key count is %q; want 1 to %d", parts[3], maxKeyColumns)
	}
	erase, err := strconv.Atoi(parts[4])
	if err != nil {
		return name, fmt.Errorf("erase is %q; want 0 or 1", parts[4])
	}
	name.Erase = erase != 0
	return name, nil
}

// checkIdentifier's errors continue a sentence that begins with the name.
func checkIdentifier(name string, allowSpaces bool) error {
	if name == "" {
		return errors.New("is empty")
	}
	if !utf8.ValidString(name) {
		return errNotUTF8
	}
	if utf8.RuneCountInString(name) > maxNameLength {
		return fmt.Errorf("is longer than %d characters", maxNameLength)
	}
	for _, r := range name {
		allowed := unicode.In(r, unicode.L, unicode.M, unicode.Nd) || strings.ContainsRune("_$-", r) || r == ' ' && allowSpaces
		if !allowed || r > 0xFFFF {
			return fmt.Errorf("contains %q; use letters, digits, _, $ and -", r)
		}
	}
	return nil
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (n Name) quotedTable() string { return quoteName(n.Database) + "." + quoteName(n.Table) }
