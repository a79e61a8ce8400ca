package session

import (
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/rules"
)

// minSleep is how far off a session's next deadline must be for it to sleep.
const minSleep = 5 * time.Minute

// Sleeper is a session on a shared link whose device is away, and that has nothing to do. It takes a
// tenth of a Machine's memory. All of it is stored, and Wake makes the Machine again.
type Sleeper struct {
	// common is the record without the fields below. Many sleepers have the same.
	common      *commonRecord
	credentials *credentials
	username    string
	cert        *rules.Certificate
	remote      netip.AddrPort
	away        int64 // Unix nanoseconds
	// rest is the progress row, and then the subscriptions.
	rest []byte
}

// commonRecord is a record less what differs from device to device. Whatever else it has only keeps it from being shared.
type commonRecord struct {
	recordRow
	IDIsClientID, AddrIsRemote, LoginIsUsername bool
}

// Commons lets sleepers share what they have in common. The zero value is ready, and it is safe for concurrent use.
type Commons struct {
	// These are of the last sleeper, as the next mostly has the same.
	last        atomic.Pointer[commonRecord]
	credentials atomic.Pointer[credentials]

	mu      sync.Mutex
	records map[string]*commonRecord
}

func (c *Commons) share(s *Sleeper) {
	const remembered = 1024
	if last := c.credentials.Load(); s.credentials.same(last) {
		s.credentials = last
	} else if s.credentials != nil {
		c.credentials.Store(s.credentials)
	}
	if last := c.last.Load(); reflect.DeepEqual(s.common, last) {
		s.common = last
		return
	}
	key := row.JSON(s.common)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.records == nil || len(c.records) >= remembered {
		c.records = map[string]*commonRecord{}
	}
	if same := c.records[string(key)]; same != nil {
		s.common = same
	} else {
		c.records[string(key)] = s.common
	}
	c.last.Store(s.common)
}

// Sleep returns nil unless the session can do without its machine until Deadline, a client or mail.
func (m *Machine) Sleep(commons *Commons) *Sleeper {
	if m.phase != away || m.own != nil || !m.settings.Shared || !m.port.Idle() || m.candidate != nil || m.stopping() {
		return nil
	}
	if m.owesMessages() || m.receipts.Len() > 0 || m.requests.First() != nil || m.toDevice.Loading() || m.toBroker.Loading() ||
		m.credentials.setAside != nil || m.Work() != outbox.NoWork || m.Deadline().Before(m.clock.In(minSleep)) {
		return nil
	}
	r := m.saveRecord()
	s := &Sleeper{
		credentials: m.credentials.value, username: r.Client.Username, cert: r.Client.Cert, remote: r.Remote, away: r.Away.UnixNano(),
		rest: slices.Clone(m.subscriptions.Pack(row.AppendBlock(nil, m.saveProgress()))),
	}
	s.common = &commonRecord{recordRow: *r}
	c := s.common
	c.Client.Username, c.Client.Cert, c.Remote, c.Away = "", nil, netip.AddrPort{}, time.Time{}
	if c.IDIsClientID = c.Client.ID == m.clientID; c.IDIsClientID {
		c.Client.ID = ""
	}
	if c.AddrIsRemote = c.Client.Addr == s.remote.Addr(); c.AddrIsRemote {
		c.Client.Addr = netip.Addr{}
	}
	if c.LoginIsUsername = c.Client.Login != nil && c.Client.Login.Name == s.username; c.LoginIsUsername {
		c.Client.Login = new(*c.Client.Login)
		c.Client.Login.Name = ""
	}
	commons.share(s)
	return s
}

func (s *Sleeper) record(clientID string) record {
	c := s.common
	r := c.record
	r.Client.Username, r.Client.Cert, r.Remote, r.Away = s.username, s.cert, s.remote, time.Unix(0, s.away)
	if c.IDIsClientID {
		r.Client.ID = clientID
	}
	if c.AddrIsRemote {
		r.Client.Addr = s.remote.Addr()
	}
	if c.LoginIsUsername {
		r.Client.Login = new(*r.Client.Login)
		r.Client.Login.Name = s.username
	}
	return r
}

// Wake returns the machine, which has been a member of its hub all the while. Configure must follow.
func (s *Sleeper) Wake(now time.Time, clientID string, sealer Sealer, hub sharedlink.Host, seed uint64) *Machine {
	m := newMachine(clientID, sealer, seed)
	m.clock.Set(now)
	m.phase, m.record, m.credentials.value, m.settings.Hub = away, row.Restored(s.record(clientID)), s.credentials, hub
	r := row.Reader{Rest: s.rest}
	m.restoreProgress(&row.Reader{Rest: r.Block()})
	m.subscriptions.Unpack(&r)
	m.addPort(*s.common.Shared)
	m.port.Resume()
	return m
}

// Summary describes the session without waking it.
func (s *Sleeper) Summary(clientID string, hub *sharedlink.Status) Summary {
	r, status, rest := s.record(clientID), sharedlink.LinkStatus(hub, s.credentials != nil), row.Reader{Rest: s.rest}
	progress := row.Reader{Rest: rest.Block()}
	summary := Summary{
		Owner: r.Client, Away: r.Away, Link: status.State, Shared: true, Paused: status.Paused,
		DeadLetters: progress.Uvarint(),
	}
	var toDevice queue.Queue
	toDevice.RestoreProgress(&progress)
	for summary.ToDevice = toDevice.Backlog(); len(rest.Rest) > 0; summary.Subscriptions++ {
		rest.Uvarint()
		rest.Block()
	}
	return summary
}
