package demo

import (
	"bytes"
	"io"
	"sync"
)

// heldBack keeps audit records until the table has been printed.
type heldBack struct {
	mu   sync.Mutex
	kept bytes.Buffer
	out  io.Writer
}

func (h *heldBack) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.out == nil {
		return h.kept.Write(p)
	}
	return h.out.Write(p)
}

func (h *heldBack) flushTo(out io.Writer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.out = out
	_, _ = h.kept.WriteTo(out) // The next Write reports a broken output.
}
