package config

import (
	"encoding/base64"
	"net"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/miekg/dns"
)

// ACMEDNS says how the TXT record of a dns-01 challenge is published: by an RFC 2136 update
// to a server, or by a command.
type ACMEDNS struct {
	// Server is the host, and port if not 53, that takes updates for the zone.
	Server string `toml:"server" indirect:"true"`
	// TSIGName is the name of the key that signs updates.
	TSIGName string `toml:"tsig_name"`
	// TSIGSecret is that key, in base64.
	TSIGSecret Secret `toml:"tsig_secret" indirect:"true"`
	// TSIGAlgorithm is that key's algorithm.
	TSIGAlgorithm string `toml:"tsig_algorithm" default:"hmac-sha256" oneof:"hmac-sha1,hmac-sha256,hmac-sha384,hmac-sha512"`
	// Command is a program and its first arguments. It is run with three more: `present` or
	// `cleanup`, the record's full name with its final dot, and the record's text.
	Command []string `toml:"command"`
	// Resolvers are asked for the zone, and whether the record has appeared. The default is
	// the server or, with a command, the system's resolvers and the zone's name servers.
	Resolvers []string `toml:"resolvers"`
	// PropagationDelay is the wait before looking for the record.
	PropagationDelay Duration `toml:"propagation_delay" default:"0s"`
	// PropagationTimeout is how long to look for it.
	PropagationTimeout Duration `toml:"propagation_timeout" default:"2m" min:"1s"`
}

func (d *ACMEDNS) check(p problems) {
	switch {
	case (d.Server == "") == (len(d.Command) == 0):
		p.Errorf("", "needs either server or command")
	case d.Server != "":
		d.checkServer(p)
	default:
		d.checkCommand(p)
	}
	for i, resolver := range d.Resolvers {
		d.Resolvers[i] = dnsAddress(p, "resolvers", resolver)
	}
	if len(d.Resolvers) == 0 && d.Server != "" {
		d.Resolvers = []string{d.Server}
	}
}

func (d *ACMEDNS) checkServer(p problems) {
	d.Server = dnsAddress(p, "server", d.Server)
	if _, ok := dns.IsDomainName(d.TSIGName); !ok {
		p.Errorf("tsig_name", "must be set to the name of the key that the server knows")
	}
	if secret, err := base64.StdEncoding.DecodeString(string(d.TSIGSecret)); err != nil || len(secret) == 0 {
		p.Errorf("tsig_secret", "must be set to the key in base64")
	}
}

func (d *ACMEDNS) checkCommand(p problems) {
	if filepath.Base(d.Command[0]) != d.Command[0] {
		program := Path(d.Command[0])
		if err := program.Resolve(p.Dir); err != nil {
			p.Errorf("command", "%v", err)
			return
		}
		d.Command[0] = string(program)
	}
	if _, err := exec.LookPath(d.Command[0]); err != nil {
		p.Errorf("command", "%v", err)
	}
	// Finding none, certmagic would send its queries to public resolvers unasked.
	if system, err := dns.ClientConfigFromFile("/etc/resolv.conf"); len(d.Resolvers) == 0 && (err != nil || len(system.Servers) == 0) {
		p.Errorf("resolvers", "must be set, as this system has no /etc/resolv.conf that names any")
	}
}

// dnsAddress adds port 53 to an address that has none.
func dnsAddress(p problems, key, address string) string {
	if address == "" || strings.ContainsAny(address, "/ ") {
		p.Errorf(key, `%q is not an address such as "ns1.example.com:53"`, address)
	}
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), "53")
}
