// Package verdict has what every login method is asked, and what it can answer.
package verdict

import (
	"errors"
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/rules"
)

// Attempt is what a client has shown.
type Attempt struct {
	// Client is as it may be logged, so its user name is never a token.
	Client rules.Client
	// CertName is the part of the certificate that the listener takes as the client's name.
	CertName string
	// Username and Password are as the client sent them.
	Username, Password []byte
	// Unreadable says that its CONNECT cannot be read for sure.
	Unreadable bool
}

// Identity is who a method has found a client to be.
type Identity struct {
	Username string
	Claims   map[string][]string
	// Until is when the connection must end, or zero.
	Until time.Time
}

// ErrUnavailable is wrapped by the error of a method that cannot tell. Any other error is a
// refusal. No error quotes a password or a token.
var ErrUnavailable = errors.New("it cannot be asked")

// Unavailable wraps ErrUnavailable and its cause.
func Unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
