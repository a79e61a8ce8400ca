package hold

import (
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate"
)

// maxLoads is how many reads of the store may be under way at once.
const maxLoads = 16

// carryOut acts on a Ready whose changes are stored.
func (a *actor) carryOut(ready session.Ready) {
	if !a.term.valid() {
		// The lease ran out unseen, as after a freeze: another node may have the session.
		a.drop(store.ErrLeaseLost.Error())
		return
	}
	for _, action := range ready.Actions {
		switch action := action.(type) {
		case session.Send:
			if e := a.endpoint(action.Conn); e != nil {
				e.send(action.Frames)
			}
		case session.Close:
			a.closeAsAsked(action)
		case session.Dial:
			a.dial(action)
		case session.Accept:
			a.accept(action.Conn)
		case session.Relay:
			a.decide(outcomeRelay)
		case session.Refusal:
			a.refuse(action)
		case session.Load:
			go a.load(action.Rows)
		}
	}
	a.m.resent.Add(uint64(ready.Resent))
	if len(ready.Notices) > 0 {
		owner, _ := a.machine.Owner()
		owner.ID = a.clientID
		peer := a.m.opts.Gate.NewLink(owner)
		for _, notice := range ready.Notices {
			a.m.audit(peer, notice)
		}
	}
}

func (a *actor) closeAsAsked(action session.Close) {
	e := a.endpoint(action.Conn)
	if e == nil {
		return
	}
	if action.Silent {
		e.peer.Raise(validate.KeepAliveTimeout, validate.FromClient, "")
	}
	by := gate.ByWall
	if action.ByPeer {
		by = e.party()
	}
	e.close(by, action.Why)
}

func (a *actor) load(rows store.Range) {
	m := a.m
	for failed := false; !a.finished(); failed = true {
		entries, err := m.read(a.claim.Session, rows)
		if err == nil {
			a.do(func(time.Time) { a.machine.Loaded(rows.Table, entries) })
			return
		}
		if !failed && a.term.valid() {
			m.opts.Logger.Error().Err(err).Str("client_id", a.clientID).Msg("a queue cannot be read; its session waits")
		}
		if !m.pause(storeRetry) {
			return
		}
	}
}

// read holds a slot, so that Stop can wait for the store to be left alone.
func (m *Manager) read(id store.SessionID, rows store.Range) ([]store.Entry, error) {
	select {
	case m.loads <- struct{}{}:
		defer func() { <-m.loads }()
	case <-m.ctx.Done():
		return nil, m.ctx.Err()
	}
	// The last row may be of any size.
	ctx, cancel := m.storeContext(rows.MaxBytes + m.config.Load().Limits.MaxPacketSize.Int())
	defer cancel()
	return m.opts.Store.Read(ctx, id, rows)
}

func (m *Manager) audit(peer *gate.Peer, notice session.Notice) {
	record := audit.Record{Rule: notice.Name, Topic: notice.Topic, Detail: sentence(notice.Detail), Count: notice.Count}
	if notice.Code.Failed() {
		record.Detail += " Its reason: " + notice.Code.String() + "."
	}
	switch notice.Kind {
	case session.Dropped:
		record.Event, record.Action = audit.Dropped, gate.ActionDrop
	case session.Expired:
		record.Event, record.Action = audit.Expired, gate.ActionDrop
	case session.DeadLettered:
		record.Event = audit.DeadLetter
	case session.Denied:
		record.Event, record.Action, record.From = audit.Denied, gate.ActionDeny, audit.FromClient
	case session.Changed:
		record.Event = audit.Session
	}
	peer.Record(record)
}

// sentence gives a clause of ours its capital and its full stop.
func sentence(clause string) string {
	return strings.ToUpper(clause[:1]) + clause[1:] + "."
}
