package timeline

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/store"
)

// Reader reads timelines as of one moment.
type Reader struct {
	log    *Log
	oldest time.Time
	processes
}

// Reader first writes this node's latest events. If that fails, what was stored earlier can still be read.
func (l *Log) Reader(ctx context.Context) (*Reader, error) {
	// A write that its caller's leaving broke off might be stored twice. The next regular one reports a failure.
	writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if !l.Failing() {
		_ = l.write(writing)
	}
	others, err := l.options.Store.OtherNodes(ctx)
	return &Reader{l, time.Now().Add(-l.options.MaxAge), processes{l.run, others}}, err
}

// ClientIDs calls found for the Key of each timeline, in no order.
func (r *Reader) ClientIDs(ctx context.Context, found func(key string)) error {
	for bucket := range store.HistoryBuckets {
		keys, err := r.log.options.Store.ClientIDs(ctx, bucket)
		if err != nil {
			return err
		}
		for _, key := range keys {
			found(key)
		}
	}
	return nil
}

// Timeline returns a client's events on all nodes, oldest first.
func (r *Reader) Timeline(ctx context.Context, clientID string) (Timeline, error) {
	key := Key(clientID)
	lines, err := r.log.options.Store.Events(ctx, bucketOf(key), key)
	if err != nil {
		return nil, err
	}
	var stored []Event
	for _, line := range lines {
		// A crash may have cut a line short.
		if e := new(Event); json.Unmarshal(line, e) == nil {
			stored = append(stored, *e)
		}
	}
	lasting := map[string]bool{}
	for _, connect := range Timeline(stored).Open() {
		lasting[connect.Connection] = r.alive(connect.Connection, connect.Node)
	}
	stored = slices.DeleteFunc(stored, func(e Event) bool { return e.latest().Before(r.oldest) && !lasting[e.Connection] })
	slices.SortStableFunc(stored, func(a, b Event) int { return a.Time.Compare(b.Time) })
	t := Timeline{}
	for i := range stored {
		if !fold(t, &stored[i]) {
			t = append(t, stored[i])
		}
	}
	t = t.endAbandoned(r.alive)
	t.nameTakeovers()
	t = t.latest()
	for i := range t {
		t[i].Summary = t[i].sentence()
	}
	return t, nil
}

// processes are those that run at present.
type processes struct {
	ownRun     string
	otherNodes []string
}

// alive reports whether the process that has recorded a connection still runs.
func (p *processes) alive(connection, node string) bool {
	return strings.HasPrefix(connection, p.ownRun) || slices.Contains(p.otherNodes, node)
}
