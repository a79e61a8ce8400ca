package config

import (
	"net"
	"net/url"
	"strings"
	"unicode"

	"github.com/mqttwall/mqttwall/internal/gate/auth/web"
)

// Hook asks an HTTP server of yours about each login.
type Hook struct {
	// Mode takes the place of that of `[auth]`.
	Mode string `toml:"mode" oneof:"enforce,observe"`
	// URL is where each login is posted.
	URL Secret `toml:"url" required:"true" indirect:"true"`
	// Token is sent to the hook as `Authorization: Bearer`.
	Token Secret `toml:"token" indirect:"true"`
	WebServer
	// Cache is how long an answer serves for the same question. 0 asks each time.
	Cache Duration `toml:"cache" default:"10s" max:"1h"`

	endpoint *web.Endpoint
}

func (h *Hook) check(p problems) {
	h.endpoint = h.locate(p, "url", h.URL)
	if h.endpoint.Bearer = string(h.Token); strings.ContainsFunc(h.endpoint.Bearer, unicode.IsControl) {
		p.Errorf("token", "must be one line of text")
	}
}

// WebServer holds the keys that say how an HTTP server is asked.
type WebServer struct {
	// CAFile holds the roots that the server is verified with. The default is the system's roots.
	CAFile Path `toml:"ca_file"`
	// Timeout is how long the server has for one answer.
	Timeout Duration `toml:"timeout" default:"5s" min:"10ms" max:"1m"`
}

// locate quotes nothing of the address, which may hold a secret.
func (w *WebServer) locate(p problems, key string, address Secret) *web.Endpoint {
	e := &web.Endpoint{URL: strings.TrimSpace(string(address)), Roots: loadRoots(p, "ca_file", w.CAFile), Timeout: w.Timeout.Std()}
	switch u, err := url.Parse(e.URL); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		p.Errorf(key, `must be an address such as "https://auth.example/mqtt"`)
	case u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback():
		p.Warnf(key, "is not https, so anyone on the way can read or alter what decides a login")
	}
	return e
}
