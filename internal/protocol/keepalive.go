// Package protocol holds the parts of MQTT that both paths act on, the relayed and the held one.
// It does no I/O and reads no clock.
package protocol

import "time"

// Instant is a point in time whose zero value stands for never.
type Instant[T any] interface {
	Add(d time.Duration) T
	After(other T) bool
}

// KeepAlive watches a client's silence. Time in which mqttwall does not read the client is not
// held against it.
type KeepAlive[T Instant[T]] struct {
	heard  T
	unread bool
}

// Heard counts the client as not silent until t. Part of a frame will do, since a large one may
// take longer than the keep-alive to arrive.
func (k *KeepAlive[T]) Heard(t T) {
	if t.After(k.heard) {
		k.heard = t
	}
}

// LastHeard returns when the client's silence began.
func (k *KeepAlive[T]) LastHeard() T { return k.heard }

// SetReading says whether mqttwall reads the client from now on.
func (k *KeepAlive[T]) SetReading(reading bool, now T) {
	if k.unread {
		k.Heard(now)
	}
	k.unread = !reading
}

// Reading returns what SetReading last said.
func (k *KeepAlive[T]) Reading() bool { return !k.unread }

// Deadline returns when the client will have been silent for one and a half times its keep-alive
// (MQTT-3.1.2-24), or never.
func (k *KeepAlive[T]) Deadline(keepAlive time.Duration) (deadline T) {
	if keepAlive == 0 || k.unread {
		return deadline
	}
	return k.heard.Add(keepAlive * 3 / 2)
}
