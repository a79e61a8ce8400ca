package session

import (
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/rules"
)

// sameOwner reports whether c has the owner's user name and, if the owner showed
// a certificate, one for the same holder.
func sameOwner(owner, c rules.Client) bool {
	return owner.Username == c.Username && (owner.Cert == nil || c.Cert != nil && sameHolder(owner.Cert, c.Cert))
}

// Identity is what the sessions of one owner have in common.
type Identity struct{ username, holder string }

// IdentityOf returns that of a client.
func IdentityOf(c rules.Client) Identity {
	id := Identity{username: c.Username}
	if holder := holderOf(c.Cert); holder != nil {
		id.holder = holder.Subject + strings.Join(holder.SANs, ",")
	}
	return id
}

// Owner returns the client as it last connected, and whether there is a session.
func (s *Session) Owner() (rules.Client, bool) { return s.record.Get().Client, s.phase.exists() }

// RespellOwner has the owner's user name written another way, as a token in it is.
func (s *Session) RespellOwner(username string) {
	if s.record.Get().Client.Username != username {
		s.record.Edit().Client.Username = username
	}
}

// OwnedBy reports whether there is a session, and the client counts as its owner.
func (m *Machine) OwnedBy(a Arrival) bool {
	return m.phase.exists() && (&candidate{Arrival: a, session: &m.Session}).IsOwner()
}

// sameCertificate holds for two of one holder, and for none at all.
func sameCertificate(a, b *rules.Certificate) bool {
	return a == nil && b == nil || a != nil && b != nil && sameHolder(a, b)
}

func sameHolder(a, b *rules.Certificate) bool {
	a, b = holderOf(a), holderOf(b)
	return a.Subject == b.Subject && slices.Equal(a.SANs, b.SANs)
}

// holderOf keeps what names a certificate's holder across renewals: the subject,
// or the SANs where that is empty (RFC 5280, 4.1.2.6).
func holderOf(cert *rules.Certificate) *rules.Certificate {
	switch {
	case cert == nil:
		return nil
	case cert.Subject != "":
		return &rules.Certificate{Subject: cert.Subject}
	}
	return &rules.Certificate{SANs: slices.Sorted(slices.Values(cert.SANs))}
}
