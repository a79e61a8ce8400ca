package session

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"reflect"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// credentials are all of a client's CONNECT that the broker may judge it by. They
// never change, and their JSON keys are part of the stored format.
type credentials struct {
	Version        packet.Version    `json:"version"`
	Bridge         bool              `json:"bridge,omitempty"`
	HasUsername    bool              `json:"has_username,omitempty"`
	HasPassword    bool              `json:"has_password,omitempty"`
	Username       []byte            `json:"username,omitempty"`
	Password       []byte            `json:"password,omitempty"`
	UserProperties packet.Properties `json:"user_properties,omitempty"`
	AsUpstream     bool              `json:"as_upstream,omitempty"`
}

// credentialsOf leaves the upstream's login out, so that a change of it reaches every link.
func credentialsOf(a *Arrival) *credentials {
	connect := a.Connect
	c := &credentials{Version: connect.Version, Bridge: connect.Bridge, AsUpstream: a.AsUpstream}
	if !a.AsUpstream {
		c.HasUsername, c.Username = connect.HasUsername, bytes.Clone(connect.Username)
		c.HasPassword, c.Password = connect.HasPassword, bytes.Clone(connect.Password)
	}
	for p := range connect.Properties.All() {
		if p.ID == packet.UserProperty {
			c.UserProperties = append(c.UserProperties, p.Raw...)
		}
	}
	return c
}

// login says how mqttwall logs in for the client.
func (c *credentials) login() *link.Login { return (*link.Login)(c) }

// equal takes the same time wherever two passwords differ.
func (c *credentials) equal(other *credentials) bool {
	if other == nil {
		return false
	}
	a, b := sha256.Sum256(row.JSON(c)), sha256.Sum256(row.JSON(other))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// same is quicker than equal, and is for two that have both been accepted.
func (c *credentials) same(other *credentials) bool {
	return reflect.DeepEqual(c, other)
}

// Sealer encrypts stored credentials.
type Sealer interface {
	Seal(plain, context []byte) []byte
	Open(sealed, context []byte) ([]byte, error)
}

// storedCredentials are those that the broker last accepted.
type storedCredentials struct {
	sealer Sealer
	value  *credentials // nil if there are none that the broker would accept
	// setAside takes the place of value while the record says RefusedAfterMove, or the upstream lacks the login that it stands for.
	setAside *credentials
	// unopened says that there is a row, and the key does not open it.
	unopened bool
}

func (s *storedCredentials) restore(clientID string, sealed []byte) {
	s.unopened = true
	if s.sealer == nil {
		return
	}
	c := new(credentials)
	if plain, err := s.sealer.Open(sealed, []byte(clientID)); err == nil && json.Unmarshal(plain, c) == nil {
		s.value, s.unopened = c, false
	}
}

// setCredentials stores c, or with nil forgets the credentials.
func (s *Session) setCredentials(c *credentials) {
	var sealed []byte
	if c != nil {
		sealed = s.credentials.sealer.Seal(row.JSON(c), []byte(s.clientID))
	}
	s.credentials = storedCredentials{sealer: s.credentials.sealer, value: c}
	if s.record.Get().RefusedAfterMove {
		s.record.Edit().RefusedAfterMove = false
	}
	s.out.Put(store.State, row.Credentials.Key(0), sealed)
	s.link.UseLogin(c.login())
}

// setCredentialsAside has the stored credentials count for nothing, or count again.
func (s *Session) setCredentialsAside(aside bool) {
	c := &s.credentials
	if kept := cmp.Or(c.value, c.setAside); aside {
		c.value, c.setAside = nil, kept
	} else {
		c.value, c.setAside = kept, nil
	}
	s.link.UseLogin(c.value.login())
}

// followUpstreamLogin has a link wait while the login that it was made with is not in the config.
// A device that is connected must log in again, for the broker to judge its own credentials.
func (s *Session) followUpstreamLogin() {
	const why = "its upstream no longer has a login"
	switch c := &s.credentials; {
	case c.value != nil && c.value.AsUpstream && !s.settings.UpstreamLogin:
		if s.candidate != nil {
			s.candidate.Refuse(link.Refusal{Code: packet.ServerUnavailable})
		}
		s.sendAway(packet.ServerUnavailable, why)
		s.link.Close(why, nil)
		s.setCredentialsAside(true)
	case c.setAside != nil && s.settings.UpstreamLogin && !s.record.Get().RefusedAfterMove:
		s.setCredentialsAside(false)
	}
}

// distrust forgets the credentials, and so closes the device and the link. The
// queues stay until the broker accepts a CONNECT.
func (s *Session) distrust(why string) {
	s.closeDevice(packet.NotAuthorized, why)
	s.link.Close(why, nil)
	s.setCredentials(nil)
}
