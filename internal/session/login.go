package session

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"math"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// login is all of a device's CONNECT that the broker may judge it by. It never changes.
type login struct {
	Version        packet.Version    `json:"version"`
	Bridge         bool              `json:"bridge,omitempty"`
	HasUsername    bool              `json:"has_username,omitempty"`
	HasPassword    bool              `json:"has_password,omitempty"`
	Username       []byte            `json:"username,omitempty"`
	Password       []byte            `json:"password,omitempty"`
	UserProperties packet.Properties `json:"user_properties,omitempty"`
}

func newLogin(c *packet.Connect) *login {
	l := &login{
		Version: c.Version, Bridge: c.Bridge, HasUsername: c.HasUsername, HasPassword: c.HasPassword,
		Username: bytes.Clone(c.Username), Password: bytes.Clone(c.Password),
	}
	for p := range c.Properties.All() {
		if p.ID == packet.UserProperty {
			l.UserProperties = append(l.UserProperties, p.Raw...)
		}
	}
	return l
}

// equal takes the same time wherever two passwords differ.
func (l *login) equal(other *login) bool {
	if l == nil || other == nil {
		return false
	}
	a, b := sha256.Sum256(encodeJSON(l)), sha256.Sum256(encodeJSON(other))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// connect returns mqttwall's own CONNECT: the device's credentials, and no will.
func (l *login) connect(clientID string, purpose purpose, settings *Settings) packet.Connect {
	c := packet.Connect{
		Version: l.Version, Bridge: l.Bridge, ClientID: []byte(clientID), CleanStart: purpose != forLink,
		KeepAlive:   uint16(min(settings.Broker.LinkKeepAlive/time.Second, math.MaxUint16)),
		HasUsername: l.HasUsername, HasPassword: l.HasPassword, Username: l.Username, Password: l.Password,
	}
	if l.Version != packet.V5 {
		return c
	}
	c.Properties = l.UserProperties.WithUint(packet.RequestResponseInformation, 1)
	if limit := tighter(settings.MaxPacketSize, settings.Broker.MaxPacketSize); limit > 0 {
		c.Properties = c.Properties.WithUint(packet.MaximumPacketSize, uint32(limit))
	}
	if purpose == forLink {
		// A broker that queues then covers mqttwall's downtime.
		c.Properties = c.Properties.WithUint(packet.SessionExpiryInterval, seconds(settings.Expiry))
	}
	return c
}

func (s *Session) setLogin(l *login) {
	if !l.equal(s.login) {
		s.login, s.loginSealed = l, false
		s.outbox.put(store.State, rowLogin.key(0), s.sealer.Seal(encodeJSON(l), []byte(s.clientID)))
	}
}

func openLogin(sealer Sealer, clientID string, row []byte) *login {
	plain, err := sealer.Open(row, []byte(clientID))
	l := new(login)
	if err != nil || json.Unmarshal(plain, l) != nil {
		return nil
	}
	return l
}

// dropLogin forgets the credentials, and so closes the device and the link. The
// queues stay until the broker accepts a CONNECT.
func (s *Session) dropLogin(code packet.Code, why string) {
	s.closeDevice(code, why)
	s.closeLink(why, nil)
	s.login, s.loginSealed = nil, false
	s.outbox.delete(store.State, rowLogin.key(0))
}
