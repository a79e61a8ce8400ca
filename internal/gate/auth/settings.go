package auth

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate/auth/token"
	"github.com/mqttwall/mqttwall/internal/gate/auth/web"
)

// Method names a way to log in. The names are in config files, audit records and stored sessions.
type Method string

// The methods, in the order in which they are tried.
const (
	JWT          Method = "jwt"
	PasswordFile Method = "password_file"
	HTTP         Method = "http"
	Certificate  Method = "certificate"
	// Anonymous is for a client without a user name and a password. It never keeps anyone out.
	Anonymous Method = "anonymous"
)

var order = []Method{JWT, PasswordFile, HTTP, Certificate}

// Settings hold from one reload to the next. The zero value judges nobody.
type Settings struct {
	// Listeners has what each listener accepts, by its name.
	Listeners map[string]Accepts
	// Observed has the methods that only report what they would do.
	Observed map[Method]bool

	PasswordFile string
	Token        *token.Settings
	// JWKS is nil if Token has the keys.
	JWKS        *web.Endpoint
	JWKSRefresh time.Duration
	Hook        *web.Endpoint
	HookCache   time.Duration
}

// Accepts is the ways into one listener.
type Accepts struct {
	Methods   []Method
	Anonymous bool
}

// accepts takes a name that no listener has for all of them together. Connections and sessions
// outlive a listener's name, and the nodes of a cluster need not agree on it.
func (s *Settings) accepts(listener string) Accepts {
	all, known := s.Listeners[listener]
	if !known {
		for _, one := range s.Listeners {
			all.Methods, all.Anonymous = append(all.Methods, one.Methods...), all.Anonymous || one.Anonymous
		}
	}
	return all
}

func (s *Settings) knows(listener string) bool {
	_, known := s.Listeners[listener]
	return known
}

// Enforces reports whether a listener keeps out the clients that no method accepts.
func (s *Settings) Enforces(listener string) bool {
	return slices.ContainsFunc(s.accepts(listener).Methods, func(method Method) bool { return !s.Observed[method] })
}

func (s *Settings) enforcesOn(listener string, method Method) bool {
	return !s.Observed[method] && slices.Contains(s.accepts(listener).Methods, method)
}
