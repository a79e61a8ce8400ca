package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
)

// URL is where MQTT is spoken: mqtt://, mqtts://, ws:// or wss://.
type URL struct {
	Scheme string
	Host   string // without brackets; empty in "mqtt://:1883"
	Port   uint16 // the scheme's own when left out; may be 0
	Path   string // with its query, for ws and wss only
}

var (
	schemes      = []string{"mqtt", "mqtts", "ws", "wss"}
	defaultPorts = map[string]string{"mqtt": "1883", "mqtts": "8883", "ws": "80", "wss": "443"}
	// otherSchemes are the names that client libraries use.
	otherSchemes = map[string]string{"tcp": "mqtt", "ssl": "mqtts", "tls": "mqtts", "mqtt+ssl": "mqtts", "http": "ws", "https": "wss"}
)

// Address returns host:port.
func (u URL) Address() string { return net.JoinHostPort(u.Host, strconv.Itoa(int(u.Port))) }

// TLS reports whether the scheme is mqtts or wss.
func (u URL) TLS() bool { return u.Scheme == "mqtts" || u.Scheme == "wss" }

// WebSocket reports whether the scheme is ws or wss.
func (u URL) WebSocket() bool { return u.Scheme == "ws" || u.Scheme == "wss" }

func (u URL) String() string { return u.Scheme + "://" + u.Address() + u.Path }

// Std returns u as the standard library's type, always with a port.
func (u URL) Std() *url.URL {
	std, err := url.ParseRequestURI(u.Path)
	if err != nil {
		std = new(url.URL) // it has no path
	}
	std.Scheme, std.Host = u.Scheme, u.Address()
	return std
}

// UnmarshalText reads a URL. Its errors leave out whatever could be a password or a token.
func (u *URL) UnmarshalText(data []byte) error {
	text := strings.TrimSpace(string(data))
	shown, _, _ := strings.Cut(text, "?")
	if strings.Contains(text, "@") {
		return errors.New("must not hold a user name or password; an upstream has the keys username and password_file for those")
	}
	scheme, _, found := strings.Cut(shown, "://")
	if !found {
		return fmt.Errorf(`%q has no scheme; write it as "mqtt://HOST:PORT"`, shown)
	}
	if scheme = strings.ToLower(scheme); !slices.Contains(schemes, scheme) {
		return fmt.Errorf("the scheme %q is not one of %s%s", scheme, strings.Join(schemes, ", "), tomlbind.DidYouMean(cmp.Or(otherSchemes[scheme], scheme), schemes))
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || strings.Count(parsed.Host, ":") > 1 && parsed.Host[0] != '[' {
		return fmt.Errorf(`%q is not a URL such as "mqtt://broker.example:1883" or "mqtt://[::1]:1883"`, shown)
	}
	port, err := strconv.ParseUint(cmp.Or(parsed.Port(), defaultPorts[scheme]), 10, 16)
	if err != nil {
		return fmt.Errorf("the port %s is above 65535", parsed.Port())
	}
	*u = URL{Scheme: scheme, Host: parsed.Hostname(), Port: uint16(port)}
	if u.WebSocket() && (parsed.Path != "" || parsed.RawQuery != "") {
		u.Path = parsed.RequestURI()
	} else if parsed.RequestURI() != "/" {
		return fmt.Errorf("only ws and wss take a path; did you mean %q?", u)
	}
	return nil
}
