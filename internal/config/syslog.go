package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/observe/syslog"
)

// Syslog sends the audit log to a [syslog server](audit.md#syslog) as well. `cert_file` and
// `key_file` are the client certificate that mqttwall shows it.
type Syslog struct {
	// URL is the server, as `udp://HOST:514`, `tcp://HOST:514` or `tls://HOST:6514`. Those ports
	// are the defaults. It must be set.
	URL SyslogURL `toml:"url" indirect:"true"`
	// Facility is the facility of every message.
	Facility string `toml:"facility" default:"local0" oneof:"user,daemon,auth,authpriv,audit,local0,local1,local2,local3,local4,local5,local6,local7"`
	// MaxMessageSize is the longest message that the server takes. A longer record has its texts cut.
	MaxMessageSize Size `toml:"max_message_size" default:"8000B" min:"2KiB" max:"32KiB"`
	// QueueSize bounds the records that wait for the server. Further ones are lost to it, and counted.
	QueueSize Size `toml:"queue_size" default:"16MiB" min:"1MiB" max:"1GiB"`
	// CAFile holds the roots that the server is verified with. The default is the system's roots.
	CAFile Path `toml:"ca_file"`
	// ServerName is the name that the server's certificate must have. The default is the URL's host.
	ServerName string `toml:"server_name"`
	KeyPair

	client *tls.Config
}

func (s *Syslog) check(p problems) {
	switch s.URL.Scheme {
	case "":
		p.Errorf("url", `must be set, as in "tls://HOST:6514"`)
	case "tls":
		asForABroker := UpstreamTLS{CAFile: s.CAFile, ServerName: cmp.Or(s.ServerName, s.URL.Host), KeyPair: s.KeyPair}
		asForABroker.check(p)
		s.client = asForABroker.client
	default:
		for _, key := range []string{"ca_file", "server_name", "cert_file", "key_file"} {
			if p.IsSet(key) {
				p.Errorf(key, "has no effect unless the URL is tls://")
			}
		}
	}
}

// Options returns what the node's sender is started with.
func (s *Syslog) Options(node string) syslog.Options {
	network := s.URL.Scheme
	if s.client != nil {
		network = "tcp"
	}
	return syslog.Options{
		Network: network, Address: net.JoinHostPort(s.URL.Host, s.URL.Port), TLS: s.client, Facility: syslog.Facilities[s.Facility],
		Node: node, MaxMessage: s.MaxMessageSize.Int(), MaxQueued: s.QueueSize.Int(),
	}
}

// SyslogURL is where a syslog server listens.
type SyslogURL struct{ Scheme, Host, Port string }

var syslogPorts = map[string]string{"udp": "514", "tcp": "514", "tls": "6514"}

// UnmarshalText reads a URL. Its errors quote none of it, as it could hold a password.
func (u *SyslogURL) UnmarshalText(data []byte) error {
	text := strings.TrimSuffix(strings.TrimSpace(string(data)), "/")
	scheme, rest, _ := strings.Cut(text, "://")
	if scheme = strings.ToLower(scheme); syslogPorts[scheme] == "" {
		return errors.New(`must start with "udp://", "tcp://" or "tls://"`)
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || strings.ContainsAny(rest, "@/?#") || strings.Count(rest, ":") > 1 && rest[0] != '[' {
		return fmt.Errorf(`must have a host and at most a port, as in "%[1]s://logs.example:%[2]s" or "%[1]s://[::1]"`, scheme, syslogPorts[scheme])
	}
	port := cmp.Or(parsed.Port(), syslogPorts[scheme])
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return errors.New("must have a port from 1 to 65535")
	}
	*u = SyslogURL{scheme, parsed.Hostname(), port}
	return nil
}
