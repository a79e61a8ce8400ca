package cluster

import (
	"context"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
)

func TestALateRenewalDoesNotReviveATerm(t *testing.T) {
	t.Parallel()
	term := new(Term)
	term.ctx, term.end = context.WithCancel(t.Context())
	term.Extend(wire.Now(), time.Hour)
	if left := term.left(); !term.Valid() || left > 48*time.Minute {
		t.Fatalf("a lease of an hour has %v left", left)
	}
	term.Extend(wire.Now().Add(-time.Hour), time.Hour)
	lapsed := !term.Valid()
	if term.Extend(wire.Now(), time.Hour); !lapsed || term.Valid() {
		t.Errorf("lapsed: %t, valid again: %t", lapsed, term.Valid())
	}
}
