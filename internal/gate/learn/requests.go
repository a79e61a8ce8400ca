package learn

import (
	"bytes"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// One connection's filters may take maxAskedBytes while they wait for their SUBACK. The overhead
// keeps them under 2,048, and so bounds the work on one SUBACK.
const (
	maxAskedBytes  = 128 << 10
	filterOverhead = 64
)

// requests are the SUBSCRIBEs that have no answer yet.
type requests struct {
	byID  map[packet.ID]request
	bytes int
}

type request struct {
	filters [][]byte
	bytes   int
	// reused says that a second SUBSCRIBE has come under the id, so that an answer may be to either.
	reused bool
}

// add reports whether the filters are kept.
func (rs *requests) add(s *packet.Subscribe) bool {
	if r, taken := rs.byID[s.ID]; taken {
		r.reused = true
		rs.byID[s.ID] = r
		return false
	}
	r := request{bytes: filterOverhead}
	for i := range s.Subscriptions {
		r.bytes += filterOverhead + len(s.Subscriptions[i].Filter)
	}
	if rs.bytes+r.bytes > maxAskedBytes {
		return false
	}
	for i := range s.Subscriptions {
		r.filters = append(r.filters, bytes.Clone(s.Subscriptions[i].Filter))
	}
	if rs.byID == nil {
		rs.byID = map[packet.ID]request{}
	}
	rs.byID[s.ID], rs.bytes = r, rs.bytes+r.bytes
	return true
}

// take returns the filters that s has the codes for. The broker's answer to a part of a SUBSCRIBE
// has fewer codes, and is passed over for the whole answer that the client gets.
func (rs *requests) take(s *packet.Suback) [][]byte {
	r, known := rs.byID[s.ID]
	if !known || r.reused || len(s.Codes) != len(r.filters) {
		return nil
	}
	delete(rs.byID, s.ID)
	if rs.bytes -= r.bytes; len(rs.byID) == 0 {
		rs.byID = nil
	}
	return r.filters
}
