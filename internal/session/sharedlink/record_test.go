package sharedlink

import (
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
)

// FuzzDecode stores any rows as a link's. Decode must refuse them, or else the hub must run, and
// write a state that Decode takes.
func FuzzDecode(f *testing.F) {
	record := []byte(`{"upstream":"a","client_id":"mqttwallink1","topics":["a/#"],"asked":["b"],"broker_properties":"JQA=","run":2,"earlier":{"1":{}}}`)
	f.Add(record, []byte(`{"last_body":7,"body_bytes":9,"position":{},"backlog":{}}`), row.RetainedSeen.Key(0), []byte("12345678"))
	f.Add([]byte(`{"retired":"2026-01-01T00:00:00Z"}`), []byte(`{}`), row.LinkReceipt.Key(1), []byte("12345678"))
	f.Fuzz(func(t *testing.T, record, progress []byte, key uint64, value []byte) {
		stored, err := Decode([]store.Entry{{Key: row.Record.Key(0), Value: record}, {Key: row.Progress.Key(0), Value: progress}, {Key: key, Value: value}})
		if err != nil {
			return
		}
		h, now := NewHub(Settings{Recent: time.Minute}, [32]byte{}), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		h.Activate(now, 1, stored)
		h.Advance(now)
		h.Stop(now)
		h.Advance(now.Add(time.Hour))
		d := h.TakeDelivery()
		h.Seal(d)
		var written []store.Entry
		for _, change := range d.Changes {
			if change.Table == store.State && change.Value != nil {
				written = append(written, store.Entry{Key: change.Key, Value: change.Value})
			}
		}
		if again, err := Decode(written); err != nil || again.record.Run != stored.record.Run+1 {
			t.Fatalf("it has written %v (error: %v)", written, err)
		}
	})
}
