package config

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mqttwall/mqttwall/internal/store/seal"
)

// Store says where held sessions are kept: in an embedded store under `data_dir`, unless
// `url` names a PostgreSQL database that nodes share.
type Store struct {
	// URL names the database, such as "postgres://mqttwall@db.example/mqttwall?sslmode=verify-full".
	URL Secret `toml:"url" indirect:"true"`
	// Password is the database's password. Without it the password comes from the URL,
	// or from the environment variable `PGPASSWORD`.
	Password Secret `toml:"password" indirect:"true"`
	// KeyFile encrypts stored credentials, and private keys in the database. It is made on the
	// first start, and all nodes need the same one. The default is `store.key` in `data_dir`.
	KeyFile Path `toml:"key_file"`
	// KeyEnv names an environment variable that holds that key, in place of `key_file`.
	KeyEnv string `toml:"key_env"`
	// Node names this node in audit records, and among those that share the database. The default is the host's name.
	Node string `toml:"node"`
	// Lease is how long a silent node keeps its sessions before the others claim them.
	Lease Duration `toml:"lease" default:"10s" min:"1s" max:"10m"`
}

// Shared reports whether the store is a database. URL then names it, wherever that came from.
func (s *Store) Shared() bool { return s.URL != "" }

func (s *Store) check(p problems) {
	s.locateKey(p)
	if len(s.Node) > 100 || strings.ContainsFunc(s.Node, unicode.IsControl) {
		p.Errorf("node", "must be a name of at most 100 bytes, without control characters")
	}
	if p.IsSet("url") {
		s.checkURL(p)
		return
	}
	for _, key := range []string{"password", "lease"} {
		if p.IsSet(key) {
			p.Warnf(key, "has no effect without url, url_file or url_env")
		}
	}
}

func (s *Store) locateKey(p problems) {
	switch {
	case s.KeyEnv != "" && s.KeyFile != "":
		p.Errorf("key_env", "cannot be set together with key_file")
	case s.KeyEnv != "":
		s.KeyFile = Path(seal.FromEnv + s.KeyEnv)
		if _, err := seal.Load(string(s.KeyFile)); err != nil {
			p.Errorf("key_env", "%v", err)
		}
	case s.KeyFile == "":
		s.KeyFile = Path(filepath.Join(string(p.config.DataDir), "store.key"))
	}
}

// checkURL quotes nothing of the URL, in which a mistyped password can be anywhere.
func (s *Store) checkURL(p problems) {
	url := strings.TrimSpace(string(s.URL))
	s.URL = Secret(url)
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		p.Errorf("url", `must give a URL that starts with "postgres://"; leave it out for the embedded store`)
		return
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		p.Errorf("url", "has one of @ / ? # before its last @; percent-encode them, or use password_file")
		return
	}
	_, err := pgconn.ParseConfig(url)
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		p.Errorf("url", "names a file that cannot be read: %v", unread)
	} else if err != nil {
		p.Errorf("url", "gives a URL with a bad port, escape or option; the form is postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE")
	}
}
