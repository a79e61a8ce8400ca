package hold

import (
	"context"
	"iter"

	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/store"
)

// View is a session as an operator sees it.
type View struct {
	session.Summary
	ClientID string
	// Node runs the session. It is empty if none does.
	Node string
	// Local says that this node does. Only then is Link known.
	Local bool
	// Wanted says that the config holds this client, so that after a release it
	// would be held again. Manager.Local leaves it unset.
	Wanted bool
	// Damaged says that the stored state cannot be read, so that Summary is empty.
	Damaged bool
}

// Sessions looks at a page of the sessions of all nodes, in order of client id,
// and returns those whose id matches. next is what to pass as after for the
// following page, and empty behind the last.
func (m *Manager) Sessions(ctx context.Context, after string, limit int, match func(clientID string) bool) (views []View, next string, err error) {
	page, err := m.opts.Store.Sessions(ctx, after, limit)
	if err != nil {
		return nil, "", err
	}
	for _, stored := range page {
		if !match(stored.ClientID) {
			continue
		}
		if err := m.look(stored, func(v View, _ *session.Session) { views = append(views, v) }); isDamage(err) {
			views = append(views, View{ClientID: stored.ClientID, Node: stored.Node, Damaged: true})
		} else if err != nil {
			return nil, "", err
		}
	}
	if len(page) == limit && limit > 0 {
		next = page[limit-1].ClientID
	}
	return views, next, nil
}

// Inspect returns one session with its subscriptions, or store.ErrNotFound.
func (m *Manager) Inspect(ctx context.Context, clientID string) (view View, filters []session.Filter, err error) {
	_, err = m.lookAt(ctx, clientID, func(v View, s *session.Session) { view, filters = v, s.Filters() })
	return view, filters, err
}

// Export calls each for the messages in one of a session's queues, oldest first.
func (m *Manager) Export(ctx context.Context, clientID string, queue store.Table, each func(*session.Message) error) error {
	rows := store.Range{Table: queue, MaxEntries: 256, MaxBytes: 1 << 20}
	remaining := 0
	id, err := m.lookAt(ctx, clientID, func(v View, s *session.Session) {
		rows.From, remaining = s.FirstKey(queue), v.ToDevice.Messages
		if queue == store.ToBroker {
			remaining = v.ToBroker.Messages
		}
	})
	// The count keeps a busy queue from being followed for ever.
	for err == nil && remaining > 0 {
		var page []store.Entry
		if page, err = m.opts.Store.Read(ctx, id, rows); len(page) == 0 {
			break
		}
		for _, row := range page {
			message, err := session.DecodeMessage(row.Value)
			if err == nil {
				err = each(message)
			}
			if err != nil {
				return err
			}
			rows.From = row.Key + 1
		}
		remaining -= len(page)
	}
	return err
}

func (m *Manager) lookAt(ctx context.Context, clientID string, f func(View, *session.Session)) (store.SessionID, error) {
	stored, err := m.opts.Store.Peek(ctx, clientID)
	if err != nil {
		return 0, err
	}
	found := false
	err = m.look(stored, func(v View, s *session.Session) { found = true; f(v, s) })
	if err == nil && !found {
		err = store.ErrNotFound
	}
	return stored.Session, err
}

// look shows f the running machine, or else the stored one. It skips a client id
// whose first CONNECT is still being decided on.
func (m *Manager) look(stored store.Session, f func(View, *session.Session)) error {
	show := func(s *session.Session, local bool) {
		if owner, exists := s.Owner(); exists {
			f(View{Summary: s.Summary(), ClientID: stored.ClientID, Node: stored.Node, Local: local, Wanted: !m.settingsFor(owner).LetGo}, s)
		}
	}
	if a := m.lookup(stored.ClientID); a != nil && a.peek(func() { show(a.machine, true) }) {
		return nil
	}
	s, err := m.decode(stored)
	if err != nil {
		return err
	}
	owner, _ := s.Owner()
	s.Configure(m.settingsFor(owner))
	show(s, false)
	return nil
}

// peek runs f, which changes nothing, under the lock of an actor that still runs.
func (a *actor) peek(f func()) (ran bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.over {
		f()
	}
	return !a.over
}

// Local yields the sessions that this node runs, in no order. Each view is
// overwritten by the next.
func (m *Manager) Local() iter.Seq[*View] {
	return func(yield func(*View) bool) {
		view := View{Node: m.opts.Store.Node(), Local: true}
		for _, a := range m.snapshot() {
			exists := false
			a.peek(func() {
				_, exists = a.machine.Owner()
				view.Summary, view.ClientID = a.machine.Summary(), a.clientID
			})
			if exists && !yield(&view) {
				return
			}
		}
	}
}

// Resent returns how many packets have been sent again since the start.
func (m *Manager) Resent() uint64 {
	return m.resent.Load()
}
