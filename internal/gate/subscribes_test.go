package gate

import (
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/validate/packet"
)

func TestASubackIsTakenForItsFiltersOnlyIfThatIsSure(t *testing.T) {
	all := subscribes{byID: map[packet.ID]subscribe{}}
	add := func(id packet.ID, filters int) bool {
		return all.add(&packet.Subscribe{ID: id, Subscriptions: slices.Repeat([]packet.Subscription{{Filter: []byte("a")}}, filters)})
	}
	sure := func(id packet.ID, codes int) bool {
		_, sure := all.take(&packet.Suback{ID: id, Codes: make([]packet.Code, codes)})
		return sure
	}
	if !add(1, 2) || !add(2, 2) || !add(3, 1) || add(3, 1) || add(4, 5000) {
		t.Fatal("an id in use or too many filters were kept, or others were not")
	}
	if !sure(1, 2) || sure(2, 1) || sure(3, 1) || sure(3, 1) || sure(4, 5000) || all.bytes != 0 {
		t.Errorf("a wrong answer was taken, or %d bytes are left", all.bytes)
	}
}
