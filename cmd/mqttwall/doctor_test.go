package main

import (
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mqttwall/mqttwall/internal/tools/lenient"
)

func init() { scriptCommands["faultybroker"] = faultyBroker }

// faultyBroker runs a broker like wolfMQTT's until the script ends, and sets a variable to its address.
func faultyBroker(ts *testscript.TestScript, neg bool, args []string) {
	wantArgs(ts, neg, len(args) == 3, "faultybroker VARIABLE USER PASSWORD")
	broker, err := lenient.Listen("127.0.0.1:0", lenient.Options{Faults: lenient.WolfMQTT(), Users: map[string]string{args[1]: args[2]}})
	ts.Check(err)
	ts.Defer(func() { broker.Stop() })
	ts.Setenv(args[0], broker.Addr())
}
