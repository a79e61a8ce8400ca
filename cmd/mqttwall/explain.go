package main

import (
	"os"
	"strings"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/tools/explain"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

type explainCmd struct {
	Subject  []string       `arg:"" optional:"" help:"A check (subscribe.flags), a statement id (MQTT-3.8.1-1) or frames in hex. With none, the checks are listed."`
	Protocol config.Version `placeholder:"VERSION" help:"The MQTT version: 3.1, 3.1.1 or 5.0. A frame is read as 3.1.1 otherwise."`
	From     *string        `enum:"client,broker" placeholder:"SIDE" help:"Who sent the frame: client or broker. The default follows from the packet type."`
}

func (c *explainCmd) Run() error {
	opts := explain.Options{Version: packet.Version(c.Protocol)}
	if c.From != nil {
		opts.From = new(map[string]validate.Direction{"client": validate.FromClient, "broker": validate.FromBroker}[*c.From])
	}
	return explain.Write(os.Stdout, strings.Join(c.Subject, " "), opts)
}
