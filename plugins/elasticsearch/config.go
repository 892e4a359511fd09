package elasticsearch

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/lockstep-sql/lockstep/internal/yamlconf"
)

// Config is the plugin's settings. Only URL is required.
type Config struct {
	// URL lists the nodes, which take turns. It can be set from a []string, and
	// an entry may hold several URLs with commas between them.
	URL yamlconf.Strings `yaml:"url"`

	// Username and Password are for basic authentication. A URL can hold them instead.
	Username string `yaml:"username"`
	Password string `yaml:"password"`
	// APIKey is the encoded form of an API key.
	APIKey string `yaml:"api_key"`

	// CAFile is a PEM file of the authorities to trust in place of the system's.
	CAFile string `yaml:"ca_file"`
	// CertFile and KeyFile are the PEM files of a client certificate.
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`

	// Prefix leads the name of every index.
	Prefix string `yaml:"prefix"`
	// SkipRefresh makes commits faster, and leaves it to the index's refresh
	// interval when a search finds them.
	SkipRefresh bool `yaml:"skip_refresh"`
	// Indexes says, by target, how to create an index that is missing or is rebuilt.
	Indexes map[string]Definition `yaml:"indexes"`
}

// Definition holds parts of a create-index request. Columns that Mappings
// leaves out are mapped by their type.
type Definition struct {
	Settings map[string]any `yaml:"settings" json:"settings"`
	Mappings map[string]any `yaml:"mappings" json:"mappings"`
}

func (c Config) check() error {
	switch {
	case c.APIKey != "" && c.Username != "":
		return errors.New("api_key and username are both set; keep one")
	case (c.Username == "") != (c.Password == ""):
		return errors.New("username and password must be set together")
	case (c.CertFile == "") != (c.KeyFile == ""):
		return errors.New("cert_file and key_file must be set together")
	case aliasName(c.Prefix+"x") != c.Prefix+"x":
		return fmt.Errorf("prefix %q cannot begin an index name; use lower-case letters, digits, - and _", c.Prefix)
	}
	for name, definition := range c.Indexes {
		if _, err := json.Marshal(definition); err != nil {
			return fmt.Errorf("indexes.%s cannot be written as JSON; quote its keys: %w", name, err)
		}
	}
	return nil
}

// nodes parses the URLs. Its errors never quote one, as it may hold a password.
func (c Config) nodes() ([]*url.URL, error) {
	var nodes []*url.URL
	for _, entry := range c.URL {
		for _, text := range splitURLs(entry) {
			node, err := url.Parse(text)
			// An @ past the host is a password whose / or # has cut the URL short.
			if err != nil || node.Scheme != "http" && node.Scheme != "https" || node.Hostname() == "" || strings.Contains(node.Host, ",") ||
				node.RawQuery != "" || node.Fragment != "" || strings.Contains(node.Path, "@") {
				return nil, fmt.Errorf("url number %d is not of the form http[s]://[user:password@]host:port[/path]; "+
					"percent-encode special characters in a password", len(nodes)+1)
			}
			if node.Scheme == "http" && (c.CAFile != "" || c.CertFile != "") {
				return nil, fmt.Errorf("url number %d must begin with https://, as a certificate is set", len(nodes)+1)
			}
			if node.User != nil && (c.APIKey != "" || c.Username != "") {
				return nil, fmt.Errorf("url number %d has credentials, and so has username or api_key; keep one", len(nodes)+1)
			}
			node.Path = strings.TrimRight(node.Path, "/")
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		return nil, errors.New("url is required, such as http://127.0.0.1:9200")
	}
	return nodes, nil
}

// splitURLs cuts at the commas that a scheme follows: a password may hold others.
func splitURLs(list string) []string {
	var urls []string
	for part := range strings.SplitSeq(list, ",") {
		if len(urls) > 0 && !strings.Contains(part, "://") {
			urls[len(urls)-1] += "," + part
		} else if part = strings.TrimSpace(part); part != "" {
			urls = append(urls, part)
		}
	}
	return urls
}

func (c Config) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
