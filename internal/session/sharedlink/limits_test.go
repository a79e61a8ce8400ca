package sharedlink

import (
	"fmt"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func hubWithoutBroker() *Hub {
	return NewHub(Settings{Topics: []string{"#"}}, [32]byte{})
}

func TestAsksForRetainedMessagesDoNotPileUp(t *testing.T) {
	t.Parallel()
	h, m := hubWithoutBroker(), new(Member)
	join{}.apply(h, m)
	for i := range 10_000 {
		passing := fmt.Append(nil, "passing/", i)
		askRetained{[]byte("same")}.apply(h, m)
		askRetained{passing}.apply(h, m)
		changeFilter{filter: passing}.apply(h, m)
	}
	if asks, waiting := len(*m.asks), len(h.retained.waiting); asks != 1 || waiting > 2000 || len(h.retained.byFilter) != waiting {
		t.Errorf("%d asks and %d questions wait", asks, waiting)
	}
}

func TestEndedSessionsLeaveOnlySoManyQoS0Messages(t *testing.T) {
	t.Parallel()
	h := hubWithoutBroker()
	message := queue.NewMessage(time.Now(), &packet.Publish{Topic: []byte("up"), Payload: make([]byte, maxUncredited/2)})
	for range 100 {
		m := new(Member)
		join{}.apply(h, m)
		(&item{clientID: "again", message: message}).apply(h, m)
		h.Leave(m)
	}
	if h.Memory() == 0 || h.Memory() > maxLeftBehind {
		t.Errorf("%d bytes wait", h.Memory())
	}
}

func TestARunNeverUsesTheBodyKeysOfAnEarlierOne(t *testing.T) {
	t.Parallel()
	first, second := hubWithoutBroker(), hubWithoutBroker()
	first.Activate(time.Now(), 1, new(Stored))
	second.Activate(time.Now(), 1, &Stored{record: first.record.Get()})
	if second.lastBody < first.lastBody+1<<32 {
		t.Errorf("the keys begin at %d and at %d", first.lastBody, second.lastBody)
	}
}
