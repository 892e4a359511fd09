// Package yamlconf reads configuration strictly: an unknown key is an error
// with its line and the valid keys, and no error quotes a value, which could be
// a password.
package yamlconf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Section is a part of a configuration. The zero value is empty.
type Section struct {
	origin string // the file, for errors
	path   string // the keys that lead here, for errors
	node   *yaml.Node
}

// Parse reads one YAML document and replaces ${VAR} in its values. Origin names
// the document in errors.
func Parse(origin string, text []byte) (Section, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	section := Section{origin: origin}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return section, section.expand(section.node)
		} else if err != nil {
			return Section{}, syntaxError(origin, err)
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		if section.node != nil {
			return Section{}, section.errorAt(root, "a second YAML document starts here; keep one")
		}
		section.node = root
	}
}

func syntaxError(origin string, err error) error {
	if strings.Contains(err.Error(), "anchor") { // the message quotes the value
		return fmt.Errorf("%s: a value starts with * and names no anchor; put it in quotes", origin)
	}
	return fmt.Errorf("%s: %w (indent with ordinary spaces, not tabs, and quote text that starts with a symbol)", origin, err)
}

var variable = regexp.MustCompile(`\$?\$\{[A-Za-z_][A-Za-z0-9_]*\}`)

// expand works on parsed values, so a variable's content is never read as YAML.
func (s Section) expand(node *yaml.Node) (err error) {
	if node == nil {
		return nil
	}
	for _, child := range node.Content {
		if err := s.expand(child); err != nil {
			return err
		}
	}
	if node.Kind != yaml.ScalarNode || !variable.MatchString(node.Value) {
		return nil
	}
	node.Value = variable.ReplaceAllStringFunc(node.Value, func(reference string) string {
		if strings.HasPrefix(reference, "$$") {
			return reference[1:]
		}
		name := reference[2 : len(reference)-1]
		value, set := os.LookupEnv(name)
		if !set {
			err = s.errorAt(node, "the environment variable %s is not set", name)
		}
		return value
	})
	if node.Style == 0 {
		retype(node)
	}
	return err
}

// retype lets text that came from outside the file be a number or a boolean,
// but never null.
func retype(node *yaml.Node) {
	node.Tag = ""
	if isNull(node) {
		node.Tag = "!!str"
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// IsEmpty reports whether the section is absent or null.
func IsEmpty(s Section) bool { return s.node == nil || isNull(s.node) }

// IsMapping reports whether the section holds keys and values.
func IsMapping(s Section) bool {
	return s.node != nil && (s.node.Kind == yaml.MappingNode || s.node.Kind == yaml.AliasNode && s.node.Alias.Kind == yaml.MappingNode)
}

// Child returns the section under key, which is empty if the key is absent.
func Child(s Section, key string) Section {
	child := Section{origin: s.origin, path: join(s.path, key)}
	if s.node != nil && s.node.Kind == yaml.MappingNode {
		for i := 0; i < len(s.node.Content); i += 2 {
			if s.node.Content[i].Value == key {
				child.node = s.node.Content[i+1]
			}
		}
	}
	return child
}

// With returns s with key set to value, as a DSN parameter does.
func With(s Section, key, value string) Section {
	scalar := &yaml.Node{Kind: yaml.ScalarNode, Value: value}
	retype(scalar)
	mapping := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: key}, scalar}}
	if s.node != nil && s.node.Kind == yaml.MappingNode {
		for i := 0; i < len(s.node.Content); i += 2 {
			if s.node.Content[i].Value != key {
				mapping.Content = append(mapping.Content, s.node.Content[i:i+2]...)
			}
		}
	}
	s.node = mapping
	return s
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func (s Section) errorAt(node *yaml.Node, format string, args ...any) error {
	place := fmt.Sprintf("%s line %d", s.origin, node.Line)
	if node.Line == 0 {
		place = "DSN"
	}
	if s.path != "" {
		place += ": " + s.path
	}
	return fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...))
}
