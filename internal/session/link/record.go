package link

import (
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Record is what a link must know after a restart. It is stored in one row with its session's
// record, and its JSON keys are part of the stored format.
type Record struct {
	OutageSince      time.Time         `json:"outage_since,omitzero"`
	BrokerProperties packet.Properties `json:"broker_properties,omitempty"`
	// SkipScreening says that the broker accepts the credentials only under the real client id.
	SkipScreening bool `json:"skip_screening,omitempty"`
	Evicted       bool `json:"evicted,omitempty"`
	// MaybeCleanStarted says that a clean start may have reached the broker since the link was last connected.
	MaybeCleanStarted bool `json:"maybe_wiped,omitempty"`
}

// Record returns the record, for whoever stores and restores it.
func (l *Own) Record() *row.Tracked[Record] { return &l.record }

// RowsChanged reports whether SaveRows has anything to do.
func (l *Own) RowsChanged() bool { return l.retained.seen.Changed() }

// SaveRows stores the link's rows that are written once for each Ready, however often they changed.
func (l *Own) SaveRows() {
	if l.RowsChanged() {
		l.out.Put(store.State, row.RetainedSeen.Key(0), l.retained.save())
	}
}

// RestoreRow takes a row of the kind RetainedSeen or LinkReceipt.
func (l *Own) RestoreRow(kind row.Kind, index uint32, r *row.Reader) {
	if kind == row.LinkReceipt {
		l.receipts.Restore(packet.ID(index), r.Uint64())
	} else {
		l.retained.restore(r)
	}
}

// trackOutage keeps the start of an outage, which a restart must not move.
func (l *Own) trackOutage(answer Answer) {
	outage := (answer == Unreachable || answer == HungUp) && l.conn == nil
	switch known := !l.record.Get().OutageSince.IsZero(); {
	case outage == known || !l.session.Situation().Exists:
	case outage:
		l.record.Edit().OutageSince = l.clock.Now()
	default:
		l.record.Edit().OutageSince = time.Time{}
	}
}

// rememberBroker keeps what a 5.0 broker says of itself, to tell the device even in an outage.
func (l *Own) rememberBroker(connack *packet.Connack) {
	var kept packet.Properties
	for p := range connack.Properties.All() {
		switch p.ID {
		case packet.RetainAvailable, packet.MaximumPacketSize, packet.WildcardSubscriptionAvailable,
			packet.SubscriptionIdentifierAvailable, packet.SharedSubscriptionAvailable, packet.ResponseInformation:
			kept = append(kept, p.Raw...)
		}
	}
	if !slices.Equal(kept, l.record.Get().BrokerProperties) {
		l.record.Edit().BrokerProperties = kept
	}
}
