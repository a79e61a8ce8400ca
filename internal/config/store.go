package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5/pgconn"
)

// Store says where held sessions are kept: in an embedded store under `data_dir`, unless one
// of `url`, `url_file` and `url_env` names a PostgreSQL database that nodes share.
type Store struct {
	// URL names the database, such as "postgres://mqttwall@db.example/mqttwall?sslmode=verify-full".
	URL Secret `toml:"url"`
	// URLFile is a file that holds the URL.
	URLFile Path `toml:"url_file"`
	// URLEnv names an environment variable that holds the URL.
	URLEnv string `toml:"url_env"`
	// PasswordFile holds the database's password. Without it the password comes from the URL,
	// or from the environment variable `PGPASSWORD`.
	PasswordFile Path `toml:"password_file"`
	// KeyFile encrypts stored credentials, and private keys in the database. It is made on the
	// first start, and all nodes need the same one. The default is `store.key` in `data_dir`.
	KeyFile Path `toml:"key_file"`
	// Node names this node in audit records, and among those that share the database. The default is the host's name.
	Node string `toml:"node"`
	// Lease is how long a silent node keeps its sessions before the others claim them.
	Lease Duration `toml:"lease" default:"10s" min:"1s" max:"10m"`

	// Password is what password_file holds.
	Password Secret `toml:"-"`
}

// Shared reports whether the store is a database. URL then names it, wherever that came from.
func (s *Store) Shared() bool { return s.URL != "" }

func (s *Store) check(p problems) {
	if s.KeyFile == "" {
		s.KeyFile = Path(filepath.Join(string(p.config.DataDir), "store.key"))
	}
	if len(s.Node) > 100 || strings.ContainsFunc(s.Node, unicode.IsControl) {
		p.Errorf("node", "must be a name of at most 100 bytes, without control characters")
	}
	source := ""
	for _, key := range []string{"url", "url_file", "url_env"} {
		if p.IsSet(key) && source != "" {
			p.Errorf(key, "cannot be set together with %s", source)
			return
		} else if p.IsSet(key) {
			source = key
		}
	}
	if source == "" {
		for _, key := range []string{"password_file", "lease"} {
			if p.IsSet(key) {
				p.Warnf(key, "has no effect without url, url_file or url_env")
			}
		}
		return
	}
	if s.readURL(p, source) {
		s.checkURL(p, source)
	}
	if s.PasswordFile != "" {
		s.Password = readStoreSecret(p, "password_file", s.PasswordFile)
	}
}

func (s *Store) readURL(p problems, source string) bool {
	switch source {
	case "url_file":
		s.URL = readStoreSecret(p, source, s.URLFile)
	case "url_env":
		if s.URL = Secret(os.Getenv(s.URLEnv)); s.URL == "" {
			p.Errorf(source, "names an environment variable that is not set")
		}
	}
	return s.Shared() || source == "url"
}

// checkURL quotes nothing of the URL, in which a mistyped password can be anywhere.
func (s *Store) checkURL(p problems, source string) {
	url := strings.TrimSpace(string(s.URL))
	s.URL = Secret(url)
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		p.Errorf(source, `must give a URL that starts with "postgres://"; leave it out for the embedded store`)
		return
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		p.Errorf(source, "has one of @ / ? # before its last @; percent-encode them, or use password_file")
		return
	}
	_, err := pgconn.ParseConfig(url)
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		p.Errorf(source, "names a file that cannot be read: %v", unread)
	} else if err != nil {
		p.Errorf(source, "gives a URL with a bad port, escape or option; the form is postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE")
	}
}

func readStoreSecret(p problems, key string, path Path) Secret {
	content, err := os.ReadFile(string(path))
	if err != nil {
		p.Errorf(key, "cannot be read: %v", err)
		return ""
	}
	secret := strings.TrimRight(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n")
	if secret == "" {
		p.Errorf(key, "names an empty file")
	}
	return Secret(secret)
}
