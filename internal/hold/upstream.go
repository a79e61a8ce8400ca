package hold

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/upstream"
	"github.com/mqttwall/mqttwall/validate"
)

// FindUpstream returns the one of all that a session belongs to. That is the one with its name, or
// else the only one that has one of its addresses. Otherwise the session waits for the operator: a
// guess could send its login and its messages to another tenant's broker.
func FindUpstream(of session.Upstream, all []session.Upstream) (_ session.Upstream, found bool) {
	var renamed []session.Upstream
	for _, up := range all {
		if up.Name == of.Name {
			return up, true
		}
		if slices.ContainsFunc(up.Addresses, func(address string) bool { return slices.Contains(of.Addresses, address) }) {
			renamed = append(renamed, up)
		}
	}
	if len(renamed) != 1 {
		return of, false
	}
	return renamed[0], true
}

func describeUpstream(up *upstream.Upstream) session.Upstream {
	return session.Upstream{Name: up.Name(), Addresses: up.Addresses()}
}

// configure gives a session that has an owner today's upstream and settings. runBy is nil for one
// that is only looked at.
func (p *policy) configure(machine *session.Machine, runBy session.Host) session.Settings {
	if up, found := FindUpstream(machine.Upstream(), *p.upstreams.Load()); found {
		machine.Follow(up)
	}
	owner, _ := machine.Owner()
	settings := p.sessionFor(owner)
	settings.Host = runBy
	machine.Configure(settings)
	return settings
}

// followUpstream acts on a change of the session's upstream, or of that one's addresses.
func (a *actor) followUpstream(settings *session.Settings) {
	up := a.machine.Upstream()
	if up.Name != a.group.name {
		a.leaveGroup()
		a.group = a.host.groups.of(up.Name)
		a.group.count(+1)
		a.publisher.Window = &a.group.window
	}
	for _, e := range a.endpoints {
		e.limitTo(settings.Broker.MaxPacketSize)
		if client := e.peer.Client(); client.Upstream != up.Name {
			client.Upstream = up.Name
			e.peer.Identify(client)
			e.resubscribe()
		}
	}
	if e := a.endpoint(a.machine.LinkConn()); e != nil && e.from == validate.FromBroker && !slices.Contains(up.Addresses, e.address) {
		a.machine.Relocate(e.id)
	}
	if settings.NoUpstream && !a.orphan {
		owner, _ := a.machine.Owner()
		a.group.logOrphan(a.claim.ClientID)
		a.host.Gate.NewLink(owner).Record(audit.Record{
			Event: audit.Session, Rule: notice.NoUpstream.Name, Detail: notice.Sentence(notice.NoUpstream.Detail),
		})
	}
	a.orphan = settings.NoUpstream
}

func (a *actor) leaveGroup() {
	g := a.group
	g.links.report(a, a.linkState, link.Off, false)
	g.room.setIdle(a, time.Time{})
	g.count(-1)
	a.publisher.Leave()
	a.linkState, a.idle = link.Off, false
}
