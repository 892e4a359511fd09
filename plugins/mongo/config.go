package mongo

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// Config is the plugin's settings.
type Config struct {
	// URL is a connection string, which also sets the credentials, TLS and the
	// write concern.
	URL string `yaml:"url"`
	// Database holds the collections. It defaults to the one in URL.
	Database string `yaml:"database"`
}

func (c Config) clientOptions() (*options.ClientOptions, error) {
	if c.URL == "" {
		return nil, errors.New("url is required, such as mongodb://127.0.0.1:27017/shop")
	}
	o := options.Client().SetAppName("lockstep").ApplyURI(strings.TrimSpace(c.URL))
	if err := o.Validate(); err != nil {
		return nil, urlError(err)
	}
	var concern writeconcern.WriteConcern
	if o.WriteConcern != nil {
		concern = *o.WriteConcern
	}
	if concern.W == 0 {
		return nil, errors.New("url has w=0, under which a failed write goes unnoticed; remove it")
	}
	if concern.W == nil {
		concern.W = writeconcern.WCMajority
	}
	concern.Journal = cmp.Or(concern.Journal, new(true))
	// Versions and verify must see every write that has returned.
	return o.SetWriteConcern(&concern).SetReadPreference(readpref.Primary()).SetReadConcern(readconcern.Local()), nil
}

// place returns the hosts, as the URL has them, and the database.
func (c Config) place() (hosts, database string, err error) {
	_, rest, _ := strings.Cut(strings.TrimSpace(c.URL), "://")
	if _, afterCredentials, found := strings.Cut(rest, "@"); found {
		rest = afterCredentials
	}
	rest, _, _ = strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(rest, "/")
	path, _ = url.PathUnescape(path) // the driver has accepted it
	switch database = cmp.Or(c.Database, path); {
	case database == "":
		return "", "", errors.New("no database is named; end the url's hosts with /NAME, or set database")
	case len(database) > 63 || strings.ContainsAny(database, "/\\. \"$\x00"):
		return "", "", errors.New(`the database's name must have at most 63 bytes, and no space or any of /\."$`)
	}
	sorted := slices.Sorted(strings.SplitSeq(strings.ToLower(hosts), ","))
	return strings.Join(sorted, ","), database, nil
}

// urlError adds the cure to the driver's complaint, which never quotes the URL.
func urlError(err error) error {
	return fmt.Errorf("url: %w; its form is mongodb://[user:password@]host:port/database[?options], "+
		"with special characters in the password percent-encoded", err)
}
