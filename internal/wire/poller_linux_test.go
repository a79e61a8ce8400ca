package wire

import "testing"

func TestAnIdleConnectionIsPolledAndKeepsNoBuffer(t *testing.T) {
	for _, k := range kinds {
		if k.portable {
			continue
		}
		r := newRig(t, k, Options{})
		c, _, far := r.attach("", echo)
		c.Resume()
		r.send(far, flood[:15_000])
		r.expect(far, flood[:15_000])
		s, polled := c.transport.(*socket)
		if !polled {
			t.Fatalf("%s: served by goroutines", k.name)
		}
		c.mu.Lock()
		if s.queued != nil || c.watchdog != nil {
			t.Errorf("%s: keeps a buffer of %d bytes, or a timer", k.name, cap(s.queued))
		}
		c.mu.Unlock()
	}
}
