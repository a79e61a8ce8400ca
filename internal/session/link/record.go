package link

import (
	"cmp"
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
	// SkipScreening says that a login under a side id is refused, or evicts the link.
	SkipScreening bool `json:"skip_screening,omitempty"`
	Evicted       bool `json:"evicted,omitempty"`
	// UnverifiedSince is since when the device has resumed without the broker's word.
	UnverifiedSince time.Time `json:"unverified_since,omitzero"`
	// KeepAlive is the device's, in seconds, if the broker refuses the link's own.
	KeepAlive uint16 `json:"keep_alive,omitempty"`
	// KnownValues are the retained messages that the device is known to have.
	KnownValues []byte `json:"known_values,omitempty"`
	// MaybeCleanStarted says that a clean start may have reached the broker since the link was last connected.
	MaybeCleanStarted bool `json:"maybe_wiped,omitempty"`
}

// Record returns the record, for whoever stores it. SaveRows must come first.
func (l *Own) Record() *row.Tracked[Record] { return &l.record }

// RestoreRecord takes the record that was stored.
func (l *Own) RestoreRecord(stored Record) {
	l.record = row.Restored(stored)
	l.known.restore(stored.KnownValues)
}

// RowsChanged reports whether SaveRows has anything to do.
func (l *Own) RowsChanged() bool { return l.retained.seen.Changed() || l.known.changed }

// SaveRows stores the link's rows that are written once for each Ready, however often they changed.
func (l *Own) SaveRows() {
	if l.known.changed {
		l.record.Edit().KnownValues = l.known.save()
	}
	if l.retained.seen.Changed() {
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

// keepAlive returns the one that the link asks for.
func (l *Own) keepAlive() time.Duration {
	return cmp.Or(time.Duration(l.record.Get().KeepAlive)*time.Second, l.settings.Broker.LinkKeepAlive)
}

// rememberBroker keeps what a 5.0 broker says of itself, to tell the device even in an outage.
func (l *Own) rememberBroker(connack *packet.Connack) {
	var kept packet.Properties
	for p := range connack.Properties.All() {
		switch p.ID {
		case packet.RetainAvailable, packet.MaximumPacketSize, packet.WildcardSubscriptionAvailable,
			packet.SubscriptionIdentifierAvailable, packet.SharedSubscriptionAvailable, packet.ResponseInformation:
			kept = append(kept, p.Raw...)
		case packet.ServerKeepAlive:
			// Only a value below the link's own shows a limit.
			if limit := time.Duration(p.Uint) * time.Second; limit > 0 && limit < l.keepAlive() {
				kept = append(kept, p.Raw...)
			}
		}
	}
	if !slices.Equal(kept, l.record.Get().BrokerProperties) {
		l.record.Edit().BrokerProperties = kept
	}
}
