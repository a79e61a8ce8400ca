package auth

import "github.com/mqttwall/mqttwall/rules"

// This file says what a login that has been made is still worth.

// Vouches reports whether mqttwall itself has let a client in, so that the broker need not judge it.
func Vouches(login *rules.Login) bool { return login != nil && !login.Observed }

// Removed reports whether a client has logged in as a user that the password file no longer has.
func (m *Methods) Removed(c rules.Client) bool {
	byFile := c.Login != nil && Method(c.Login.Method) == PasswordFile
	return byFile && m.enforcesOn(c.Listener, PasswordFile) && !m.passwords.Has(c.Login.Name)
}

// LosesLink is Removed for the owner of a held session. A file without a byte is too likely an
// accident to cost every absent device its messages.
func (m *Methods) LosesLink(owner rules.Client) bool { return m.Removed(owner) && !m.passwords.Blank() }

// Admits reports whether the way in which a connected client logged in still opens its listener.
func (m *Methods) Admits(c rules.Client) bool {
	if c.Login != nil && Method(c.Login.Method) == Anonymous {
		return m.accepts(c.Listener).Anonymous
	}
	return !m.Enforces(c.Listener) || c.Login != nil && m.enforcesOn(c.Listener, Method(c.Login.Method))
}

// MayStandFor reports whether a client's user name can count as that of a session's owner. A name
// that mqttwall verifies on one listener cannot simply be typed on another.
func (m *Methods) MayStandFor(c, owner rules.Client) bool {
	needsProof := owner.Username != "" && m.Enforces(owner.Listener) && (m.knows(owner.Listener) || owner.Login != nil)
	return !needsProof || Vouches(c.Login) && c.Username != ""
}
