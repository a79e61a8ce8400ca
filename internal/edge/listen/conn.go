package listen

import (
	"crypto/x509"
	"net"
	"net/netip"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/rules"
)

// Conn is a connection whose next byte is MQTT.
type Conn struct {
	// Conn has no deadline set. It is a *net.TCPConn for mqtt, a *tls.Conn for
	// mqtts, and a stream of WebSocket messages for ws and wss.
	Conn     net.Conn
	Listener string
	// Remote and Local are those of the PROXY header, if one was believed.
	Remote, Local netip.AddrPort
	// TLS says that the listener is mqtts or wss.
	TLS bool
	SNI string
	// Cert is the verified client certificate, or nil.
	Cert *rules.Certificate
	// CertName is the part of Cert that the listener takes as the client's name.
	// It is empty if Cert lacks that part.
	CertName string
	// Place is to be told how the login goes.
	Place *budget.Place
	// Free gives back the Place, and what Options.Admit gave. Call it
	// when the connection has ended; further calls do nothing.
	Free func()

	idMustMatch bool
}

// AllowsClientID reports whether the listener lets this client use the id.
func (c *Conn) AllowsClientID(id string) bool {
	return !c.idMustMatch || c.CertName != "" && id == c.CertName
}

func describe(chain []*x509.Certificate) *rules.Certificate {
	cert := chain[0]
	return &rules.Certificate{
		Subject:     cert.Subject.String(),
		CommonName:  cert.Subject.CommonName,
		SANs:        pki.Names(cert),
		Issuer:      cert.Issuer.String(),
		Serial:      cert.SerialNumber.Text(16),
		Fingerprint: pki.Fingerprint(cert),
		IssuerKey:   pki.IssuerOf(chain).Key,
	}
}
