package sync

import "github.com/lockstep-sql/lockstep/internal/yamlconf"

// Settings is a plugin's section of the configuration. The zero value is an
// empty section. Its method
//
//	Decode(into any) error
//
// fills a struct by its `yaml` tags and leaves absent fields as they were. An
// unknown key is an error that gives the line and the valid keys, and no error
// quotes a value.
type Settings = yamlconf.Section

// ParseSettings reads a section from YAML, replacing ${VAR} in values from the
// environment.
func ParseSettings(yaml []byte) (Settings, error) { return yamlconf.Parse("settings", yaml) }
