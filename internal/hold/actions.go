package hold

import (
	"github.com/mqttwall/mqttwall/internal/gate"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/outbox"
	"github.com/mqttwall/mqttwall/internal/session/sharedlink"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate"
)

// carryOut acts on a Ready whose changes are stored.
func (a *actor) carryOut(ready outbox.Ready) {
	if !a.claim.Term.Valid() {
		// The lease ran out unseen, as after a freeze: another node may have the session.
		a.drop(store.ErrLeaseLost.Error())
		return
	}
	for _, action := range ready.Actions {
		switch action := action.(type) {
		case outbox.Send:
			if e := a.endpoint(action.Conn); e != nil {
				e.send(action)
			}
		case outbox.Close:
			a.closeAsAsked(action)
		case outbox.Dial:
			a.dial(action)
		case outbox.Accept:
			a.accept(action.Conn)
		case outbox.Relay:
			a.decide(decision{outcome: outcomeRelay})
		case outbox.Refusal:
			a.refuse(action)
		case outbox.Load:
			a.startLoad(action.Rows)
		case sharedlink.Order:
			a.give(action)
		}
	}
	if ready.Counts.Any() {
		a.group.addCounts(&ready.Counts)
	}
	if len(ready.Notices) > 0 {
		owner, _ := a.machine.Owner()
		owner.ID = a.claim.ClientID
		peer := a.host.Gate.NewLink(owner)
		for _, n := range ready.Notices {
			peer.Record(auditRecord(n))
			if n.Cause == notice.ScreeningEvicts {
				a.group.screeningEvictions.Add(1)
			}
		}
	}
}

func (a *actor) closeAsAsked(action outbox.Close) {
	e := a.endpoint(action.Conn)
	if e == nil {
		return
	}
	if action.Silent && e.from == validate.FromClient {
		e.peer.Raise(validate.KeepAliveTimeout, validate.FromClient, "")
	} else if action.Silent && a.group.links.connected() == 0 {
		e.witness.GaveUp()
	}
	by := gate.ByWall
	if action.ByPeer {
		by = e.party()
	}
	e.close(by, action.Why)
}

func auditRecord(n notice.Notice) audit.Record {
	record := audit.Record{Rule: n.Name, Topic: n.Topic, Detail: notice.Sentence(n.Detail), Count: n.Count}
	if n.Code.Failed() {
		record.Detail += " Its reason: " + n.Code.String() + "."
	}
	switch n.Kind {
	case notice.Dropped:
		record.Event, record.Action = audit.Dropped, gate.ActionDrop
	case notice.Expired:
		record.Event, record.Action = audit.Expired, gate.ActionDrop
	case notice.DeadLettered:
		record.Event = audit.DeadLetter
	case notice.Denied:
		record.Event, record.Action, record.From = audit.Denied, gate.ActionDeny, audit.FromClient
	case notice.Changed:
		record.Event = audit.Session
	}
	return record
}
