package hold

import (
	"context"
	"iter"

	"github.com/mqttwall/mqttwall/internal/hold/cluster"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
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
	// would be held again. Operator.Local leaves it unset.
	Wanted bool
	// Damaged says that the stored state cannot be read, so that Summary is empty.
	Damaged bool
	// Blocked says that a block matches the owner.
	Blocked bool
}

// PauseReason is Paused, except that it names a block. The session itself knows only that the block
// has taken its credentials.
func (v *View) PauseReason() string {
	if v.Blocked {
		return "blocked"
	}
	return v.Paused
}

func (o Operator) isBlocked(clientID string, owner rules.Client) bool {
	owner.ID = clientID
	_, blocked := o.host.Gate.Blocks.Match(owner)
	return blocked
}

// Sessions looks at a page of the sessions of all nodes, in order of client id,
// and returns those whose id matches. next is what to pass as after for the
// following page, and empty behind the last.
func (o Operator) Sessions(ctx context.Context, after string, limit int, match func(clientID string) bool) (views []View, next string, err error) {
	page, err := o.host.Store.Sessions(ctx, after, limit)
	if err != nil {
		return nil, "", err
	}
	for _, stored := range page {
		if store.IsLink(stored.ClientID) || !match(stored.ClientID) {
			continue
		}
		if err := o.look(stored, func(v View, _ *session.Machine) { views = append(views, v) }); cluster.IsDamage(err) {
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
func (o Operator) Inspect(ctx context.Context, clientID string) (view View, filters []session.Filter, err error) {
	_, err = o.lookAt(ctx, clientID, func(v View, s *session.Machine) { view, filters = v, s.Filters() })
	return view, filters, err
}

// Export calls each for the messages in one of a session's queues, oldest first.
func (o Operator) Export(ctx context.Context, clientID string, table store.Table, each func(*queue.Message) error) error {
	rows := store.Range{Table: table, MaxEntries: 256, MaxBytes: 1 << 20}
	remaining := 0
	id, err := o.lookAt(ctx, clientID, func(v View, s *session.Machine) {
		rows.From, remaining = s.FirstKey(table), v.ToDevice.Messages
		if table == store.ToBroker {
			remaining = v.ToBroker.Messages
		}
	})
	// The count keeps a busy queue from being followed for ever.
	for err == nil && remaining > 0 {
		var page []store.Entry
		if page, err = readMessages(ctx, o.host.Store, id, rows); len(page) == 0 {
			break
		}
		for _, row := range page {
			message, err := queue.DecodeMessage(row.Value)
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

func (o Operator) lookAt(ctx context.Context, clientID string, f func(View, *session.Machine)) (store.SessionID, error) {
	if store.IsLink(clientID) {
		return 0, store.ErrNotFound
	}
	stored, err := o.host.Store.Peek(ctx, clientID)
	if err != nil {
		return 0, err
	}
	found := false
	err = o.look(stored, func(v View, s *session.Machine) { found = true; f(v, s) })
	if err == nil && !found {
		err = store.ErrNotFound
	}
	return stored.Session, err
}

// look shows f the running machine, or else the stored one. It skips a client id
// whose first CONNECT is still being decided on.
func (o Operator) look(stored store.Session, f func(View, *session.Machine)) error {
	show := func(s *session.Machine, local bool) {
		if owner, exists := s.Owner(); exists {
			f(View{
				Summary: s.Summary(), ClientID: stored.ClientID, Node: stored.Node, Local: local,
				Wanted: o.host.policy.modeFor(owner) != rules.HoldNone, Blocked: o.isBlocked(stored.ClientID, owner),
			}, s)
		}
	}
	if a := o.host.node.Sessions.Lookup(stored.ClientID); a != nil && a.inspect(func() { show(a.machine, true) }) {
		return nil
	}
	s, err := o.host.decode(stored)
	if err != nil {
		return err
	}
	o.host.policy.configure(s)
	show(s, false)
	return nil
}

// Local yields the sessions that this node runs, in no order. Each view is
// overwritten by the next.
func (o Operator) Local() iter.Seq[*View] {
	return func(yield func(*View) bool) {
		view := View{Node: o.host.Store.Node(), Local: true}
		for _, a := range o.host.node.Sessions.All() {
			if view.ClientID = a.claim.ClientID; !a.summarise(&view.Summary) {
				continue
			}
			if view.Blocked = o.isBlocked(view.ClientID, view.Owner); !yield(&view) {
				return
			}
		}
	}
}
