package proxy_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/mqttwall/mqttwall/proxy"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const exampleConfig = `
data_dir = "data"

[[listener]]
url = "mqtt://127.0.0.1:0"

[[upstream]]
url = "mqtt://%s"

[[rule]]
name = "no-guests"
action = "deny"
on = ["connect"]
client_ids = ["guest-*"]
`

// Example embeds the proxy in another program, and shows a rule turning a client away before the
// broker hears of it.
func Example() {
	dir := must(os.MkdirTemp("", "mqttwall"))
	defer func() { _ = os.RemoveAll(dir) }()
	broker := must(net.Listen("tcp", "127.0.0.1:0")) // stands in for yours
	defer broker.Close()

	cfg := must(proxy.ParseConfig(fmt.Appendf(nil, exampleConfig, broker.Addr()), dir))
	server := must(proxy.New(cfg, proxy.Options{Log: io.Discard, Audit: io.Discard}))

	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- server.Run(ctx) }()

	fmt.Println("CONNACK:", connect(server.Addresses()[0], "guest-1"))

	stop()
	fmt.Println("stopped:", <-stopped)
	// Output:
	// CONNACK: 0x87 (not authorized)
	// stopped: <nil>
}

func connect(to proxy.Address, clientID string) packet.Code {
	conn := must(net.Dial("tcp", to.AddrPort.String()))
	defer conn.Close()
	hello := packet.Connect{Version: packet.V5, CleanStart: true, ClientID: []byte(clientID)}
	must(conn.Write(hello.Append(nil)))
	var connack packet.Connack
	if err := connack.Parse(must(io.ReadAll(conn)), packet.V5); err != nil {
		log.Panic(err)
	}
	return connack.Code
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
