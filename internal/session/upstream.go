package session

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/link"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const maxFormerUpstreams = 8

// Upstream is where a session's broker is.
type Upstream struct {
	Name      string
	Addresses []string
}

// Upstream returns the session's, as it was last known.
func (m *Machine) Upstream() Upstream {
	r := m.record.Get()
	return Upstream{r.Client.Upstream, r.UpstreamAddresses}
}

// Follow takes a change of the upstream's name or addresses in the config.
func (m *Machine) Follow(to Upstream) {
	from := m.Upstream()
	if from.Name == to.Name && slices.Equal(from.Addresses, to.Addresses) {
		return
	}
	r := m.record.Edit()
	r.Client.Upstream, r.UpstreamAddresses = to.Name, to.Addresses
	if from.Name != to.Name && !slices.Contains(r.FormerUpstreams, from.Name) {
		r.FormerUpstreams = append(r.FormerUpstreams[max(0, len(r.FormerUpstreams)+1-maxFormerUpstreams):], from.Name)
	}
}

// Move takes the session to another upstream, with its queues, its subscriptions and its
// credentials. A connected device is disconnected, so that it announces itself there.
func (m *Machine) Move(now time.Time, to Upstream) {
	m.clock.Set(now)
	if m.Upstream().Name == to.Name {
		return
	}
	const why = "its session is moved to another upstream"
	if m.candidate != nil {
		m.candidate.Refuse(link.Refusal{Code: packet.ServerUnavailable})
	}
	m.sendAway(packet.AdministrativeAction, why)
	m.link.ChangeBroker(why)
	m.Follow(to)
	r := m.record.Edit()
	r.Moving, r.RefusedAfterMove = true, false
	m.setCredentialsAside(false)
	m.out.Note(notice.Moved)
}
