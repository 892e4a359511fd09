package elasticsearch

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"

	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestBadSettings(t *testing.T) {
	for yaml, phrase := range map[string]string{
		``:                                             "url is required",
		`uri: http://127.0.0.1`:                        "api_key, ca_file",
		`url: 127.0.0.1:9200`:                          "http[s]://",
		`url: "http://app:hunter2%@127.0.0.1"`:         "percent-encode",
		`url: "http://app:12/hunter2@127.0.0.1"`:       "percent-encode",
		`url: "http://app:12#hunter2@127.0.0.1"`:       "percent-encode",
		`url: "http://127.0.0.1:1,127.0.0.1:2"`:        "http[s]://",
		`url: "http://localhost,127.0.0.1"`:            "http[s]://",
		`{url: "http://a:hunter2@[::1]", api_key: k}`:  "keep one",
		`{url: "http://[::1]", password: hunter2}`:     "set together",
		`{url: "http://[::1]", prefix: Up}`:            "lower-case",
		`{url: "http://[::1]", ca_file: ca.pem}`:       "https://",
		`{url: "https://[::1]", ca_file: absent.pem}`:  "absent.pem",
		`{url: "https://[::1]", ca_file: config.go}`:   "no PEM certificate",
		`{url: "https://[::1]", cert_file: c.pem}`:     "set together",
		`{url: "http://[::1]", indexes: {t: {map: }}}`: "mappings, settings",
	} {
		settings, err := sync.ParseSettings([]byte(yaml))
		dt.Must(t, err)
		t.Run(phrase, func(t *testing.T) {
			_, err := sync.Open(t.Context(), "elasticsearch", settings)
			dt.Fails(t, err, phrase)
		})
	}
}

func TestIdentity(t *testing.T) {
	for _, urls := range [][]string{
		{"http://app:hunter2,x@127.0.0.1:2/", "http://127.0.0.1:1"},
		{"https://127.0.0.1:1,https://127.0.0.1:2"},
	} {
		p, err := New(Config{URL: urls, Prefix: "shop_"})
		dt.Must(t, err)
		if got := p.Identity(); got != "elasticsearch:127.0.0.1:1,127.0.0.1:2/shop_" {
			t.Errorf("identity = %q", got)
		}
		dt.Must(t, p.Close())
	}
}

// The test servers have no security module, so a proxy asks for TLS and credentials.
func TestTLSAndCredentials(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	proxy := c.proxy(func(w http.ResponseWriter, r *http.Request, _ string, server http.Handler) {
		user, password, _ := r.BasicAuth()
		if (user != "app" || password != "p@ss") && !strings.EqualFold(r.Header.Get("Authorization"), "ApiKey a2V5") && len(r.TLS.PeerCertificates) == 0 {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.StripPrefix("/search", server).ServeHTTP(w, r)
	})
	pem := dt.Certificate(t)
	trust, err := Config{CAFile: pem, CertFile: pem, KeyFile: pem}.tls()
	dt.Must(t, err)
	proxy.TLS = &tls.Config{Certificates: trust.Certificates, ClientCAs: trust.RootCAs, ClientAuth: tls.VerifyClientCertIfGiven}
	proxy.Config.ErrorLog = log.New(io.Discard, "", 0)
	proxy.StartTLS()

	address, table := proxy.URL+"/search/", dt.Notes()
	table.Name = "50%"
	for name, test := range map[string]struct {
		Config
		failure string
	}{
		"basic":          {Config: Config{CAFile: pem, Username: "app", Password: "p@ss"}},
		"in the url":     {Config: Config{CAFile: pem, URL: []string{strings.Replace(address, "//", "//app:p%40ss@", 1)}}},
		"api key":        {Config: Config{CAFile: pem, APIKey: "a2V5"}},
		"certificate":    {Config: Config{CAFile: pem, CertFile: pem, KeyFile: pem}},
		"wrong password": {Config{CAFile: pem, Username: "app", Password: dt.Secret}, "check username and password"},
		"wrong ca":       {Config{CAFile: dt.Certificate(t), APIKey: dt.Secret}, "unknown authority"},
		"no ca":          {Config{APIKey: dt.Secret}, "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			if test.Prefix = c.prefix; test.URL == nil {
				test.URL = []string{address}
			}
			p := c.open(func(config *Config) { *config = test.Config })
			for _, err := range []error{p.Ping(t.Context()), dt.Deliver(t.Context(), p, dt.Put(table, dt.Note(1, name)))} {
				if test.failure != "" {
					dt.Fails(t, err, test.failure)
				} else {
					dt.Must(t, err)
					defer dt.Holds(t, p, table, dt.Note(1, name))
				}
			}
		})
	}
}
