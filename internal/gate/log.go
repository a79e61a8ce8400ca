package gate

import (
	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/observe/trace"
	"github.com/mqttwall/mqttwall/validate"
)

// Party is who ended a connection.
type Party string

// The parties.
const (
	ByClient Party = "client"
	ByBroker Party = "broker"
	ByWall   Party = "mqttwall"
)

// Connected logs that the client has been accepted.
func (p *Peer) Connected() {
	p.countAdmitted()
	p.describe(p.gate.log.Info()).Msg("client connected")
	p.learnLogin()
	p.auditConnection(audit.Record{Event: audit.Connected})
	p.rememberConnect()
	p.gate.traceRare(trace.Event{Kind: trace.Connected, Conn: p.serial, Client: p.client, Remote: p.Remote()})
}

// Ended takes the connection off the list, and logs who ended it and why. Only the first call counts.
func (p *Peer) Ended(by Party, why string) {
	if !p.unregister() {
		return
	}
	p.auditUnsettledLogin(by, why)
	message := "connection ended"
	if p.link {
		message = "link ended"
	}
	p.describe(p.gate.log.Info()).Str("by", string(by)).Str("reason", why).Msg(message)
	p.auditConnection(audit.Record{Event: audit.Disconnected, By: string(by), Detail: why})
	p.rememberEnd(by, why)
	p.gate.traceRare(trace.Event{
		Kind: trace.Ended, Conn: p.serial, Client: p.client, Remote: remoteOf(&p.client, p.port), Link: p.link, By: string(by), Why: why,
	})
}

// auditConnection leaves out links and refused clients, so that each disconnect has its connect.
func (p *Peer) auditConnection(r audit.Record) {
	if p.accepted && p.gate.settings.Load().AuditConnections {
		r.Path = p.entry.path.String()
		p.Record(r)
	}
}

// maxLogged bounds a stranger's text in one field of the log.
const maxLogged = 256

func (p *Peer) describe(e *zerolog.Event) *zerolog.Event {
	c := &p.client
	for _, field := range [...][2]string{
		{"client_id", logging.BeforeNextField(c.ID)}, {"username", logging.BeforeNextField(c.Username)}, {"listener", c.Listener},
		{"upstream", c.Upstream}, {"version", c.Version.String()}, {"path", p.entry.path.String()},
	} {
		if value := field[1]; value != "" {
			e = e.Str(field[0], value[:min(len(value), maxLogged)])
		}
	}
	if p.port != 0 && e.Enabled() {
		e = e.Str("remote", p.Remote().String())
	}
	return e
}

// WhyClosed returns a sentence on a frame whose verdict is Close, for Ended.
func WhyClosed(f *validate.Frame) string {
	for _, v := range f.Violations {
		if v.Action == validate.ActionClose {
			return "the " + f.From.String() + " broke " + v.Check.Name() + ": " + v.Detail
		}
	}
	return opaqueReason
}
