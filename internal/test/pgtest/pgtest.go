// Package pgtest gives a test a private PostgreSQL.
package pgtest

import (
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/pgrig"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// Start starts a server that ends with the test. That takes a second or so:
// let subtests share one, each with its own Database.
func Start(t testing.TB, settings ...string) *pgrig.Server {
	t.Helper()
	testbed.Need(t, pgrig.InitDB())
	server, err := pgrig.Start(settings...)
	testbed.Must(t, err)
	return supervise(t, server)
}

// Standby starts an asynchronous standby, which reaches its primary at addr.
func Standby(t testing.TB, primary *pgrig.Server, addr string, settings ...string) *pgrig.Server {
	t.Helper()
	server, err := primary.NewStandby(addr, settings...)
	testbed.Must(t, err)
	return supervise(t, server)
}

func supervise(t testing.TB, server *pgrig.Server) *pgrig.Server {
	t.Cleanup(func() {
		if log := server.Log(); t.Failed() {
			t.Logf("the end of PostgreSQL's log:\n%s", log[max(0, len(log)-2000):])
		}
		server.Close()
	})
	return server
}

// Database returns the URL of a new, empty database.
func Database(t testing.TB, server *pgrig.Server) string {
	t.Helper()
	url, err := server.NewDatabase()
	testbed.Must(t, err)
	return url
}
