package admin

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/durable"
	"github.com/mqttwall/mqttwall/internal/edge/certs"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
)

// listenerName stands for the admin server where a listener is named.
const listenerName = "[admin]"

// secrets are the tokens and the TLS key, which follow their files.
type secrets struct {
	token     *pki.Watched[string]
	readToken *pki.Watched[string]          // nil unless the config names one
	pair      *pki.Watched[tls.Certificate] // nil without TLS
}

func (s *secrets) load(cfg config.Admin, log zerolog.Logger) (err error) {
	certFile, keyFile := string(cfg.CertFile), string(cfg.KeyFile)
	if cfg.TokenEnv == "" {
		if err := ensureToken(string(cfg.TokenFile), log); err != nil {
			return fmt.Errorf("cannot make the admin token: %w", err)
		}
	}
	s.token, err = pki.Watch(func() (*string, error) {
		token, err := Token(cfg)
		return &token, err
	}, string(cfg.TokenFile))
	if err == nil && cfg.ReadTokenFile != "" {
		err = s.loadReadToken(string(cfg.ReadTokenFile), log)
	}
	if err != nil || certFile == "" {
		return err
	}
	if s.pair, err = pki.Watch(func() (*tls.Certificate, error) { return pki.LoadPair(certFile, keyFile) }, certFile, keyFile); err != nil {
		return fmt.Errorf("[admin] cert_file: %w", err)
	}
	return nil
}

func (s *secrets) loadReadToken(path string, log zerolog.Logger) (err error) {
	if err := ensureToken(path, log); err != nil {
		return fmt.Errorf("cannot make the read-only token: %w", err)
	}
	s.readToken, err = pki.Watch(func() (*string, error) {
		token, err := api.ReadToken(path)
		return &token, err
	}, path)
	if err == nil && *s.readToken.Value() == *s.token.Value() {
		return fmt.Errorf("[admin] read_token_file: %s holds the same token as the one that may do everything", path)
	}
	return err
}

// Token returns the API's token, from where the config says.
func Token(cfg config.Admin) (string, error) {
	if cfg.TokenEnv != "" {
		return api.TokenFromEnv(cfg.TokenEnv)
	}
	return api.ReadToken(string(cfg.TokenFile))
}

func ensureToken(path string, log zerolog.Logger) error {
	if info, err := os.Stat(path); err == nil {
		if info.Mode().Perm()&0o007 != 0 && runtime.GOOS != "windows" {
			log.Warn().Str("file", path).Msg("every user of this machine has access to the admin token; give it mode 0600")
		}
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	err := durable.Create(path, []byte(rand.Text()+"\n"))
	if err == nil {
		log.Info().Str("file", path).Msg("made the admin token")
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (s *secrets) refresh(log zerolog.Logger) {
	if _, err := s.token.Refresh(); err != nil {
		log.Error().Err(err).Msg("the old admin token stays")
	}
	if s.readToken != nil {
		if _, err := s.readToken.Refresh(); err != nil {
			log.Error().Err(err).Msg("the old read-only token stays")
		}
	}
	if s.pair == nil {
		return
	}
	if _, err := s.pair.Refresh(); err != nil {
		log.Error().Err(err).Msg("the admin server's old certificate stays")
	}
}

// access is what a request's token is good for.
type access uint8

const (
	noAccess access = iota
	readAccess
	fullAccess
)

// accessOf gives the lesser access if both files have come to hold one token.
func (s *secrets) accessOf(r *http.Request) access {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch {
	case !strings.EqualFold(scheme, "Bearer"):
	case s.readToken != nil && sameToken(token, *s.readToken.Value()):
		return readAccess
	case sameToken(token, *s.token.Value()):
		return fullAccess
	}
	return noAccess
}

// sameToken compares digests, so that the time taken tells nothing, not even the length.
func sameToken(a, b string) bool {
	digestA, digestB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(digestA[:], digestB[:]) == 1
}

func (s *secrets) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.pair.Value(), nil },
	}
}

// listedWith adds the server's certificate to those of the listeners, as it expires too.
func (s *secrets) listedWith(others func() []certs.Info) func() []certs.Info {
	if s.pair == nil {
		return others
	}
	return func() []certs.Info {
		leaf := s.pair.Value().Leaf
		return append(others(), certs.Info{
			Listener: listenerName, Source: "file", Names: pki.Names(leaf), KeyType: strings.ToLower(leaf.PublicKeyAlgorithm.String()),
			Issuer: leaf.Issuer.String(), NotBefore: leaf.NotBefore, NotAfter: leaf.NotAfter,
		})
	}
}
