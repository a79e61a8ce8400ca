//go:build unix

package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

func init() {
	scriptPrograms["unprivileged"] = unprivileged
	scriptCommands["closedport"] = closedPort
	scriptCommands["newerstore"] = newerStore
}

// unprivileged is mqttwall for a user whom file modes bind, even if the test runs as root.
func unprivileged() {
	const nobody = 65534
	if os.Geteuid() == 0 {
		for _, err := range []error{syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody)} {
			if err != nil {
				panic(fmt.Sprint("cannot give up root: ", err))
			}
		}
	}
	main()
}

// closedPort sets a variable to a loopback address on which nothing listens.
func closedPort(ts *testscript.TestScript, neg bool, args []string) {
	wantArgs(ts, neg, len(args) == 1, "closedport VARIABLE")
	port, err := rig.ReservePort()
	ts.Check(err)
	ts.Defer(port.Free)
	ts.Setenv(args[0], port.Addr())
}

// newerStore marks an embedded store as written by a far newer mqttwall.
func newerStore(ts *testscript.TestScript, neg bool, args []string) {
	wantArgs(ts, neg, len(args) == 1, "newerstore FOLDER")
	db, err := pebble.Open(ts.MkAbs(args[0]), &pebble.Options{ErrorIfNotExists: true})
	ts.Check(err)
	ts.Check(db.Set([]byte("mversion"), binary.BigEndian.AppendUint64(nil, 999), pebble.Sync))
	ts.Check(db.Close())
}
