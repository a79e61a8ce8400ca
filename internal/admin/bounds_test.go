package admin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/observe/metrics"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/open"
	"github.com/mqttwall/mqttwall/internal/test/storetest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// recorder is a response that can take a deadline.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetWriteDeadline(time.Time) error { return nil }

// It measures the whole process, so it does not run in parallel.
func TestAnExportIsTheAPIsJSONAndCopiesNoPayload(t *testing.T) {
	for _, c := range []api.Content{{Payload: []byte{}}, {Payload: []byte("a"), Properties: []byte{1, 1}}, {Payload: make([]byte, 16<<20)}} {
		m := new(queue.Message)
		m.Topic, m.Payload, m.Properties = []byte("t\u202e"), c.Payload, c.Properties
		line := api.Message{Queue: "to_device", Envelope: envelopeOf("\xff", m), Content: c}
		var want bytes.Buffer
		testbed.Must(t, json.NewEncoder(logging.Escaping(&want)).Encode(line))

		got := recorder{httptest.NewRecorder()}
		got.Body.Grow(want.Len())
		allocated := storetest.Allocated(func() {
			testbed.Must(t, writeLine((&call{w: got}).export(), queued{line.Queue, line.Envelope}, m))
		})
		if !bytes.Equal(got.Body.Bytes(), want.Bytes()) || allocated > 1<<20 {
			t.Errorf("allocated %d bytes for\n%.300s, want\n%.300s", allocated, got.Body, &want)
		}
	}
}

func TestAPageEndsEarlyWhenItsNamesAreLong(t *testing.T) {
	t.Parallel()
	const letters, nameSize = 50, 64 << 10
	d := storetest.Driver{T: t, Store: memoryStore(t)}
	claim, name := d.Acquire("dev").Claim, strings.Repeat("x", nameSize)
	for key := range uint64(letters) {
		d.Write(claim, storetest.Put(store.DeadLetters, key, fmt.Sprintf(`{"client_id":%q,"message":"AQABdAA="}`, name)))
	}
	s := &Server{node: Node{Sources: metrics.Sources{Store: &open.Opened{Store: d.Store}}}}
	var sizes []int
	for params := (url.Values{}); ; {
		page, err := s.listLetters(&call{r: httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), params: params})
		testbed.Must(t, err)
		if sizes = append(sizes, len(page.Items)); page.Next == "" {
			break
		}
		params.Set("after", page.Next)
	}
	if got := fmt.Sprint(sizes); got != "[16 16 16 2]" {
		t.Errorf("the pages have %s letters", got)
	}
	names := slices.Repeat([]string{name}, letters)
	if got := fitting(names, func(name *string) int { return len(*name) }); got != 16 {
		t.Errorf("%d names fit", got)
	}
}
