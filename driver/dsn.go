package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/internal/yamlconf"
	"github.com/lockstep-sql/lockstep/sync"
)

// OpenConnector reads a go-sql-driver DSN that also holds lockstep's settings,
// or the path of a YAML file with them, and opens the plugins that it names.
// It does not connect.
func OpenConnector(dsn string) (*Connector, error) {
	server, params, err := splitDSN(dsn)
	if err != nil {
		return nil, fmt.Errorf("lockstep: %w", err)
	}
	names, config, sections, err := readSettings(params)
	if err != nil {
		return nil, fmt.Errorf("lockstep: %w", err)
	}
	if err := config.check(); err != nil { // before any plugin makes a file
		return nil, err
	}
	var plugins []sync.Plugin
	for _, name := range names {
		plugin, err := sync.Open(context.Background(), name, sections[name])
		if err != nil {
			return nil, errors.Join(fmt.Errorf("lockstep: %w", err), closePlugin(sync.FanOut(plugins...)))
		}
		plugins = append(plugins, plugin)
	}
	plugin := plugins[0]
	if len(plugins) > 1 {
		plugin = sync.FanOut(plugins...)
	}
	if config.Sink == "" {
		config.Sink = commit.Identity(plugin, names...)
	}
	connector, err := NewConnector(server, plugin, config)
	if err != nil {
		return nil, errors.Join(err, closePlugin(plugin))
	}
	return connector, nil
}

// ParseDSN returns the go-sql-driver part of a lockstep DSN, for a plain
// connection to the same database. It opens no plugin and reads no file.
func ParseDSN(dsn string) (*mysql.Config, error) {
	server, _, err := splitDSN(dsn)
	if err != nil {
		return nil, fmt.Errorf("lockstep: %w", err)
	}
	return server, nil
}

func closePlugin(plugin sync.Plugin) error {
	if closer, ok := plugin.(io.Closer); ok {
		return sync.Guard(closer.Close)
	}
	return nil
}

var ownParams = []string{"config", "plugin", "tables", "sink", "sink_timeout", "max_transaction_bytes", "assume_no_triggers"}

// splitDSN takes lockstep's parameters out of a DSN. Their values may hold a
// slash, which go-sql-driver would take for the start of the database's name.
func splitDSN(dsn string) (*mysql.Config, map[string]string, error) {
	base, query := dsn, ""
	for i := range len(dsn) {
		if dsn[i] != '?' { // a password can hold one too
			continue
		}
		if _, err := mysql.ParseDSN(dsn[:i]); err == nil {
			base, query = dsn[:i], dsn[i+1:]
			break
		}
	}
	params := map[string]string{}
	var others []string
	for param := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(param, "=")
		if plugin, _, dotted := strings.Cut(key, "."); !slices.Contains(ownParams, key) && (!dotted || !slices.Contains(sync.Registered(), plugin)) {
			others = append(others, strings.ReplaceAll(param, "/", "%2F"))
			continue
		}
		if _, repeated := params[key]; repeated {
			return nil, nil, fmt.Errorf("the DSN gives %s twice; a list is written with commas", key)
		}
		var err error
		if params[key], err = url.QueryUnescape(value); err != nil {
			return nil, nil, fmt.Errorf("the DSN's value for %s is not URL-encoded; write %% as %%25", key)
		}
	}
	if _, err := mysql.ParseDSN(base); err != nil { // its message can quote the password
		return nil, nil, errors.New("the DSN is not of the form user:password@tcp(host:port)/database?name=value")
	}
	server, err := mysql.ParseDSN(base + "?" + strings.Join(others, "&"))
	return server, params, err
}

// settings is the top level of the YAML file, apart from the plugins' sections.
type settings struct {
	Plugin              yamlconf.Strings `yaml:"plugin"`
	Tables              any              `yaml:"tables"`
	Sink                string           `yaml:"sink"`
	SinkTimeout         time.Duration    `yaml:"sink_timeout"`
	MaxTransactionBytes int64            `yaml:"max_transaction_bytes"`
	AssumeNoTriggers    bool             `yaml:"assume_no_triggers"`
}

// readSettings lays the DSN's parameters over the file that they may name.
func readSettings(params map[string]string) (plugins []string, config Config, sections map[string]sync.Settings, err error) {
	var root yamlconf.Section
	if path, named := params["config"]; named {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, config, nil, fmt.Errorf("config: %w", err)
		}
		if root, err = yamlconf.Parse(path, text); err != nil {
			return nil, config, nil, err
		}
	}
	if config.Tables, err = readTables(yamlconf.Child(root, "tables"), params); err != nil {
		return nil, config, nil, err
	}
	sections = map[string]sync.Settings{}
	for _, name := range sync.Registered() {
		sections[name] = yamlconf.Child(root, name)
	}
	for key, value := range params {
		if plugin, setting, dotted := strings.Cut(key, "."); dotted {
			sections[plugin] = yamlconf.With(sections[plugin], setting, value)
		} else if key != "config" && key != "tables" {
			root = yamlconf.With(root, key, value)
		}
	}
	if plugins, err = readPlugins(yamlconf.Child(root, "plugin")); err != nil {
		return nil, config, nil, err
	}
	var top settings
	err = yamlconf.DecodeExcept(root, &top, sync.Registered())
	config.Sink, config.Timeout = top.Sink, top.SinkTimeout
	config.MaxTransactionBytes, config.AssumeNoTriggers = top.MaxTransactionBytes, top.AssumeNoTriggers
	return plugins, config, sections, err
}

// names reads a YAML list, or text with commas.
func names(section yamlconf.Section) ([]string, error) {
	var items yamlconf.Strings
	err := section.Decode(&items)
	return splitNames(strings.Join(items, ",")), err
}

func splitNames(list string) (names []string) {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func readPlugins(section yamlconf.Section) ([]string, error) {
	plugins, err := names(section)
	registered := sync.Registered()
	switch {
	case err != nil:
		return nil, err
	case len(plugins) == 0 && len(registered) == 1:
		return registered, nil
	case len(plugins) == 0:
		return nil, fmt.Errorf("no plugin is named; import one's package, and set plugin in the DSN or in the file that config names (registered: [%s])", strings.Join(registered, ", "))
	}
	for _, name := range plugins {
		if !slices.Contains(registered, name) { // its section would otherwise be reported as an unknown key
			_, err := sync.Open(context.Background(), name, sync.Settings{})
			return nil, err
		}
	}
	return plugins, nil
}

func readTables(section yamlconf.Section, params map[string]string) (map[string]Rule, error) {
	rules := map[string]Rule{}
	list, inDSN := params["tables"]
	patterns := splitNames(list)
	var err error
	switch {
	case inDSN && !yamlconf.IsEmpty(section):
		// One could silently lift an exclusion that the other makes.
		return nil, errors.New("tables is set in both the DSN and the config file; keep one")
	case yamlconf.IsMapping(section):
		err = section.Decode(&rules)
	case !inDSN:
		patterns, err = names(section)
	}
	for _, pattern := range patterns {
		rules[pattern] = Rule{}
	}
	return rules, err
}
