package yamlconf_test

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/lockstep-sql/lockstep/internal/yamlconf"
)

type settings struct {
	URL     yamlconf.Strings `yaml:"url"`
	Timeout time.Duration    `yaml:"timeout"`
	Size    int              `yaml:"size"`
	Secret  string           `yaml:"secret"`
}

func decode(text string) (s settings, err error) {
	section, err := yamlconf.Parse("file", []byte(text))
	if err == nil {
		err = section.Decode(&s)
	}
	return s, err
}

func TestFileAsEditorsSaveIt(t *testing.T) {
	t.Setenv("SIZE", "3")
	t.Setenv("SECRET", "é: [x\nsize: 9")
	const clean = "url: a\ntimeout: 2s\nsize: ${SIZE}\nsecret: $${KEPT}${SECRET}\n"
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	want := settings{yamlconf.Strings{"a"}, 2 * time.Second, 3, "${KEPT}é: [x\nsize: 9"}
	for _, text := range []string{
		clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", " \r\n"), strings.TrimSpace(clean), "---\n" + clean + "---\n", string(wide),
	} {
		if got, err := decode(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestErrorsNameTheLineAndNeverTheValue(t *testing.T) {
	for text, want := range map[string]string{
		"size: 1\nsecrit: hunter2":      `file line 2: unknown key "secrit"; the valid keys are [secret, size, timeout, url]`,
		"size: hunter2":                 "file line 1: size: expected a number",
		"secret: a\nsecret: hunter2":    "given twice",
		"secret: *hunter2":              "put it in quotes",
		"url:\n\t- hunter2":             "not tabs",
		"secret: [hunter2]":             "expected a single value",
		"size: 1\n---\nsecret: hunter2": "a second YAML document",
	} {
		if _, err := decode(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
