package main

import (
	"context"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func init() { scriptCommands["device"] = device }

// device connects a persistent client that leaves one message unacknowledged, and stays until the script ends.
func device(ts *testscript.TestScript, neg bool, args []string) {
	wantArgs(ts, neg, len(args) == 4, "device ADDRESS CLIENT_ID USER PASSWORD")
	client, err := probe.Dial(context.Background(), args[0])
	ts.Check(err)
	ts.Defer(client.Close)
	_, err = client.Connect(probe.Login(probe.Persistent(packet.V311, args[1]), args[2], args[3]))
	ts.Check(err)
	_, err = client.Subscribe(1, "news")
	ts.Check(err)
	ts.Check(client.Publish(probe.Message("news", 1, "hello")))
	_, err = client.Peek()
	ts.Check(err)
}
