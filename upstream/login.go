package upstream

import "github.com/mqttwall/mqttwall/validate/packet"

// Login is what a broker gets in place of the user name and password of a client that the caller
// has verified itself.
type Login struct {
	Username string
	Password []byte // nil for none
}

// Into puts the login in place of the one in a CONNECT.
func (l *Login) Into(c *packet.Connect) {
	c.HasUsername, c.Username = true, []byte(l.Username)
	c.HasPassword, c.Password = l.Password != nil, l.Password
}

// Login returns that of the upstream's present Config, or nil. It must not be changed.
func (u *Upstream) Login() *Login { return u.pool.Load().Login }
