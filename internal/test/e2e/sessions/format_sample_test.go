package sessions_test

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A sample of linkFormat or later was written on a shared link.
const (
	linkFormat   = 2
	newestFormat = linkFormat
)

const sharedLink = `links = "shared"
shared_topics = ["camera/#", "meter/#", "old", "fleet/#"]
username = "ann"
password = "` + password + `"
[policy]
default = "allow"
`

// ownLinks keeps the link's login, which the way back from a shared link needs.
const ownLinks = "username = \"ann\"\npassword = \"" + password + "\"\n"

// sample is the content of one format, and how mqttwall is set up for it.
type sample struct {
	format     int
	shared     bool
	storeTable string // empty for the embedded store
}

func (s sample) hasSleepers() bool { return s.format >= linkFormat }

func (s sample) name(kind string) string { return fmt.Sprint(kind, "-", s.format) }

// eachFormat runs test for each format that this version writes.
func eachFormat(t *testing.T, kind string, test func(*testing.T, sample)) {
	for format := 1; format <= newestFormat; format++ {
		s := sample{format: format, shared: format >= linkFormat}
		t.Run(s.name(kind), func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// eachLink runs test for a kept sample on the kind of link that wrote it, and switched to the other.
func eachLink(t *testing.T, path string, test func(*testing.T, sample)) {
	format, err := strconv.Atoi(path[strings.LastIndex(path, "-")+1:])
	testbed.Must(t, err)
	for name, shared := range map[string]bool{" on own links": false, " on a shared link": true} {
		t.Run(filepath.Base(path)+name, func(t *testing.T) {
			t.Parallel()
			test(t, sample{format: format, shared: shared})
		})
	}
}

func (s sample) start(t *testing.T, wall *testbed.Wall, broker string) *api.Caller {
	links, admin := "", testbed.Addr(t)
	if s.shared {
		links = sharedLink
	} else if s.format >= linkFormat {
		links = ownLinks
	}
	wall.Configure(wall.Config(broker, fmt.Sprintf("%s[admin]\nlisten = %q\n%s%s", links, admin, s.storeTable, forEver)))
	wall.Listens = []string{wall.Addr, admin}
	wall.Start()
	token, err := api.ReadToken(filepath.Join(wall.Dir, "data", "admin.token"))
	testbed.Must(t, err)
	return api.NewCaller("http://"+admin, token, nil)
}

// waitStored waits until a client has n messages from the broker.
func (s sample) waitStored(t *testing.T, broker *lenient.Server, admin *api.Caller, clientID string, n int) {
	t.Helper()
	if s.shared {
		waitQueued(t, admin, clientID, n)
	} else {
		waitStored(t, broker, clientID, n)
	}
}

func waitQueued(t *testing.T, admin *api.Caller, clientID string, n int) {
	t.Helper()
	testbed.Eventually(t, "the queue of "+clientID, func() bool {
		session, err := api.Call[api.Session](t.Context(), admin, http.MethodGet, "sessions/inspect", url.Values{"client_id": {clientID}})
		testbed.Must(t, err)
		return session.ToDevice.Messages == n
	})
}

// waitLinks waits until each session is on the configured kind of link, and on no other.
func (s sample) waitLinks(t *testing.T, broker *lenient.Server, admin *api.Caller) {
	t.Helper()
	testbed.Eventually(t, "the sessions' links", func() bool {
		sessions, err := api.List[api.Session](t.Context(), admin, "sessions", nil)
		testbed.Must(t, err)
		return !slices.ContainsFunc(sessions, func(got api.Session) bool {
			return got.Link != "up" || got.SharedLink != s.shared || broker.Session(got.ClientID).Exists == s.shared
		})
	})
	if s.shared {
		return
	}
	testbed.Eventually(t, "the sessions to leave the shared link", func() bool {
		status, err := api.Call[api.Status](t.Context(), admin, http.MethodGet, "status", nil)
		testbed.Must(t, err)
		return !slices.ContainsFunc(status.SharedLinks, func(link api.SharedLink) bool { return link.Sessions > 0 })
	})
	waitForLink(t, broker, "camera", "camera/#")
	waitForLink(t, broker, "meter", "meter/#")
	// Only an own link has a broker to tell of the meter's UNSUBSCRIBE.
	left := broker.Received(packet.UNSUBSCRIBE)
	if s.format < linkFormat && len(left) != 1 || !slices.Equal(broker.Session("meter").Filters, []string{"meter/#"}) {
		t.Errorf("the broker got %v and has %+v", left, broker.Session("meter"))
	}
}
