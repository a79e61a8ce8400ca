package config

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
)

// Path names a file or folder. Once read it is absolute, or empty if not set.
type Path string

// Resolve makes the path absolute, starting at dir or, for "~/", the home folder.
func (p *Path) Resolve(dir string) error {
	path := string(*p)
	if path == "" {
		return nil
	}
	if strings.ContainsFunc(path, unicode.IsControl) {
		return errors.New("holds a control character; " + tomlbind.BackslashHint)
	}
	if match := urlStart.FindStringSubmatch(path); match != nil {
		return notAPath(strings.ToLower(match[1]))
	}
	if rest, ok := strings.CutPrefix(filepath.ToSlash(path), "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("cannot expand ~: %w", err)
		}
		path = filepath.Join(home, rest)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	path, err := filepath.Abs(path)
	*p = Path(path)
	return err
}

// urlStart wants two letters, since one is a drive on Windows.
var urlStart = regexp.MustCompile(`^ *([A-Za-z][A-Za-z0-9+.-]+)://`)

// notAPath quotes only the scheme, as the rest of a URL can hold a password.
func notAPath(scheme string) error {
	hint := ""
	switch {
	case scheme == "file":
		hint = `; leave out "file://"`
	case syslogPorts[scheme] != "", strings.HasPrefix(scheme, "syslog"):
		hint = "; a syslog server for the audit log is the url under [audit.syslog]"
	}
	return fmt.Errorf("must name a file or folder on this machine, not a URL (%s://...)%s", scheme, hint)
}

// ParseDate reads a date or time as the keys of a file do.
func ParseDate(text string) (time.Time, bool) { return tomlbind.ParseDate(text) }

// Secret is text that formatting does not show. Convert it to a string to use it.
type Secret string

func (Secret) String() string { return "(secret)" }

// GoString hides the secret from %#v.
func (s Secret) GoString() string { return s.String() }

// Network is a range of addresses such as "10.0.0.0/8", or a single address.
type Network struct {
	netip.Prefix
}

// UnmarshalText reads a prefix or an address. IPv4 written as IPv6 becomes IPv4.
func (n *Network) UnmarshalText(data []byte) error {
	prefix, err := netip.ParsePrefix(string(data))
	if addr, addrErr := netip.ParseAddr(string(data)); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return fmt.Errorf(`%q is not an address or a network such as "192.0.2.0/24" or "2001:db8::/32"`, data)
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	n.Prefix = prefix.Masked()
	return nil
}

// Prefixes returns the networks as the standard library's type.
func Prefixes(networks []Network) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, n := range networks {
		prefixes = append(prefixes, n.Prefix)
	}
	return prefixes
}
