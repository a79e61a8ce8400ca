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

// describeUpstreams leaves out each address that several have. They may be one broker's tenants,
// so it cannot show that one of them is the other under a new name.
func describeUpstreams(all []*upstream.Upstream) (described []session.Upstream) {
	uses := map[string]int{}
	for _, up := range all {
		for _, address := range up.Addresses() {
			uses[address]++
		}
	}
	for _, up := range all {
		own := slices.DeleteFunc(up.Addresses(), func(address string) bool { return uses[address] > 1 })
		described = append(described, session.Upstream{Name: up.Name(), Addresses: own})
	}
	return described
}

func (p *policy) hasAddress(name, address string) bool {
	up := p.router.Named(name)
	return up != nil && slices.Contains(up.Addresses(), address)
}

// follow gives a session that has an owner today's upstream, and returns today's settings for it.
func (p *policy) follow(machine *session.Machine) session.Settings {
	if up, found := FindUpstream(machine.Upstream(), *p.upstreams.Load()); found {
		machine.Follow(up)
	}
	owner, _ := machine.Owner()
	return p.sessionFor(owner)
}

// configure is for a session that is only looked at.
func (p *policy) configure(machine *session.Machine) { machine.Configure(p.follow(machine)) }

func (a *actor) configure() session.Settings {
	settings := a.host.policy.follow(a.machine)
	settings.Host, settings.Hub = a, a.hubFor(a.machine.Upstream().Name, &settings)
	a.machine.Configure(settings)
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
		leftBehind := e.from == validate.FromBroker && e.id != a.machine.LinkConn()
		if client := e.peer.Client(); client.Upstream != up.Name && !leftBehind {
			client.Upstream = up.Name
			e.peer.Identify(client)
			e.resubscribe()
		}
	}
	if e := a.endpoint(a.machine.LinkConn()); e != nil && e.from == validate.FromBroker && !settings.NoUpstream && !a.host.policy.hasAddress(up.Name, e.address) {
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
	if a.wasShed {
		g.room.forgetShed(a)
	}
	g.count(-1)
	a.publisher.Leave()
	a.linkState, a.idle = link.Off, false
}
