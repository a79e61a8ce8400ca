package upstream_test

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/upstream"
)

func ExampleRouter_Route() {
	router := upstream.NewRouter(upstream.Routing{
		Upstreams: []upstream.Config{
			{Name: "main", URLs: []*url.URL{{Scheme: "mqtt", Host: "127.0.0.1:1883"}}},
			{Name: "meters", URLs: []*url.URL{{Scheme: "mqtt", Host: "127.0.0.1:2883"}}},
		},
		Routes: []upstream.Route{{Upstream: "meters", ClientIDs: []string{"meter-*"}}},
	}, upstream.Hooks{})
	defer router.Close()

	fmt.Println(router.Route(upstream.Request{ClientID: "meter-17"}).Name())
	fmt.Println(router.Route(upstream.Request{ClientID: "dashboard"}).Name())
	// Output:
	// meters
	// main
}

func TestFirstRouteWhoseConditionsAllHoldWins(t *testing.T) {
	t.Parallel()
	router := newRouter(t, upstream.Routing{
		Upstreams: []upstream.Config{{Name: "main"}, {Name: "a"}, {Name: "b"}},
		Routes: []upstream.Route{
			{Upstream: "a", Listeners: []string{"web"}, Usernames: []string{"ann", "al*"}},
			{Upstream: "b", ServerNames: []string{"*.B.test"}},
		},
	}, upstream.Hooks{})
	for req, want := range map[upstream.Request]string{
		{}:                                  "main",
		{Listener: "web"}:                   "main",
		{Username: "ann"}:                   "main",
		{Listener: "web", Username: "Ann"}:  "main",
		{Listener: "web", Username: "alex"}: "a",
		{SNI: "x.b.TEST"}:                   "b",
		{Listener: "web", Username: "ann", SNI: "x.b.test"}: "a",
	} {
		if got := router.Route(req).Name(); got != want {
			t.Errorf("%+v went to %s, want %s", req, got, want)
		}
	}
}

func TestUpdateReachesHoldersAndClosesNothing(t *testing.T) {
	t.Parallel()
	echo := func(conn net.Conn) { _, _ = io.Copy(conn, conn) }
	old, next := startServer(t, echo), startServer(t, echo)
	router := newRouter(t, only(upstream.Config{Name: "main", URLs: urls("mqtt", old.addr)}), upstream.Hooks{})
	u := router.Named("main")
	open := dial(t, u, upstream.Origin{})

	moved := only(upstream.Config{Name: "main", URLs: urls("mqtt", next.addr), Limits: upstream.Profiles()["wolfmqtt-2.0"]})
	router.Update(moved)
	if reached(t, u, "a") != next.addr || u.Limits().MaxFilters != 12 {
		t.Error("the holder does not see the update")
	}
	router.Update(only(upstream.Config{Name: "other", URLs: urls("mqtt", old.addr)}))
	if router.Named("main") != nil || reached(t, u, "a") != next.addr {
		t.Error("a removed upstream must lose its name, but still serve its holders")
	}
	router.Update(moved)
	if router.Named("main") != u {
		t.Error("the upstream came back as another")
	}
	_, err := open.Write([]byte{1})
	testbed.Must(t, err)
	_, err = open.Read(make([]byte, 1))
	testbed.Must(t, err)
}
