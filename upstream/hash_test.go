package upstream

import (
	"net/url"
	"testing"
)

// The value is the start of: printf 'broker.test:1883\0meter-17' | sha256sum
func TestSpreadHashNeverChanges(t *testing.T) {
	if got := newAddress(&url.URL{Scheme: "mqtt", Host: "Broker.test:1883"}).weight("meter-17"); got != 0x6035b9faf8f1c577 {
		t.Errorf("got %#x: an upgrade would move sessions between brokers", got)
	}
}
