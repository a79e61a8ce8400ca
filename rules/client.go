package rules

import (
	"net/netip"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// Client is what is known of a client once its CONNECT has been read.
// Its JSON form is stored with held sessions, so the keys must not change.
type Client struct {
	Listener string         `json:"listener,omitempty"` // name of the listener it came through
	ID       string         `json:"id,omitempty"`
	Username string         `json:"username,omitempty"` // empty if it gave none
	Upstream string         `json:"upstream,omitempty"` // name of the upstream it is routed to
	Addr     netip.Addr     `json:"addr,omitzero"`
	Version  packet.Version `json:"version,omitempty"`
	Cert     *Certificate   `json:"cert,omitempty"`  // nil unless it showed one that was verified
	Login    *Login         `json:"login,omitempty"` // nil unless the proxy has checked its login itself
}

// Login is how the proxy has verified a client.
type Login struct {
	Method string `json:"method"`
	Name   string `json:"name,omitempty"` // the user name that the method has verified
	// Observed says that the method was not enforced, so that the client got in without it.
	Observed bool `json:"observed,omitempty"`
	// Claims are what its token says of it. A claim that is a list has several values.
	Claims map[string][]string `json:"claims,omitempty"`
}

func (c *Client) claims() map[string][]string {
	if c.Login == nil {
		return nil
	}
	return c.Login.Claims
}

// Certificate is the identity in a verified client certificate.
type Certificate struct {
	Subject     string   `json:"subject,omitempty"` // as RFC 2253 writes it
	CommonName  string   `json:"common_name,omitempty"`
	SANs        []string `json:"sans,omitempty"` // DNS names, e-mail addresses, IP addresses and URIs
	Issuer      string   `json:"issuer,omitempty"`
	Serial      string   `json:"serial,omitempty"`      // lower-case hex
	Fingerprint string   `json:"fingerprint,omitempty"` // SHA-256, lower-case hex
	// IssuerKey tells CAs of one name apart: the SHA-256 of the issuer's public key, in lower-case hex.
	// It is empty in a session that an older version stored.
	IssuerKey string `json:"issuer_key,omitempty"`
}

// Message is a PUBLISH or a will. Its slices are only read, and never kept.
type Message struct {
	Topic   []byte // with any topic alias resolved
	QoS     packet.QoS
	Retain  bool
	Payload []byte
}
