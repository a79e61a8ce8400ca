package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

type rulesCmd struct {
	Test  rulesTestCmd  `cmd:"" help:"Say whether a client may do something, and which rule says so. Exits with 3 if it may not."`
	Learn rulesLearnCmd `cmd:"" help:"Print the rules that allow what a running node has seen under [policy] learn = true."`
}

type rulesTestCmd struct {
	Operation string `arg:"" enum:"connect,publish,subscribe,receive" help:"connect, publish, subscribe or receive."`
	Topic     string `arg:"" optional:"" help:"The topic, or the filter to subscribe to."`
	Config    string `short:"c" required:"" placeholder:"FILE" help:"The config file."`

	ClientID    string         `group:"The client" placeholder:"ID" help:"Its client id."`
	Username    string         `group:"The client" placeholder:"NAME" help:"Its user name."`
	Claim       []string       `group:"The client" sep:"none" placeholder:"NAME=VALUE" help:"A claim of its token. Repeat the flag for more."`
	Address     netip.Addr     `group:"The client" placeholder:"IP" help:"Its address."`
	Listener    string         `group:"The client" placeholder:"NAME" help:"The listener that it uses (default: the first)."`
	SNI         string         `group:"The client" name:"sni" placeholder:"NAME" help:"The TLS server name that it asks for, if routes depend on it."`
	Protocol    config.Version `group:"The client" default:"3.1.1" help:"Its MQTT version: 3.1, 3.1.1 or 5.0."`
	CertCN      string         `group:"The client" name:"cert-cn" placeholder:"NAME" help:"The common name in its certificate."`
	CertSAN     []string       `group:"The client" name:"cert-san" placeholder:"NAME" help:"The SANs in its certificate, first the one that client_name picks."`
	CertSubject string         `group:"The client" placeholder:"SUBJECT" help:"The subject of its certificate."`

	QoS         packet.QoS `group:"The message" name:"qos" enum:"0,1,2" default:"0" help:"Its QoS, or that of the subscription."`
	Retain      bool       `group:"The message" help:"Set its retain flag."`
	Payload     string     `group:"The message" xor:"payload" placeholder:"TEXT" help:"Its payload."`
	PayloadFile string     `group:"The message" xor:"payload" placeholder:"FILE" help:"A file that holds its payload."`
}

// exitDenied tells a refusal apart from a failure to answer.
const exitDenied = exitStatus(3)

func (c *rulesTestCmd) Run() error {
	message, err := c.message()
	if err != nil {
		return err
	}
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	client, refusal, err := c.client(cfg)
	if err != nil {
		return err
	}
	if refusal != "" {
		fmt.Println("connect: denied by", refusal)
		return exitDenied
	}
	binding := cfg.Policy.Compiled().For(client)
	connect := binding.Connect()
	decision := connect
	switch c.Operation {
	case "publish":
		decision = binding.Publish(message)
	case "subscribe":
		decision = binding.Subscribe(message.Topic, message.QoS)
	case "receive":
		decision = binding.Receive(message)
	}
	printDecision(strings.TrimSpace(c.Operation+" "+c.Topic), decision)
	if c.Operation == "connect" {
		printSettings(binding)
	} else if !connect.Allowed {
		printDecision("but connect", connect)
	}
	if !decision.Allowed || !connect.Allowed {
		return exitDenied
	}
	return nil
}

func (c *rulesTestCmd) message() (m rules.Message, err error) {
	m = rules.Message{Topic: []byte(c.Topic), QoS: c.QoS, Retain: c.Retain, Payload: []byte(c.Payload)}
	switch {
	case c.Operation == "connect" && c.Topic != "":
		return m, errors.New("connect takes no topic; test a will as a publish")
	case c.Operation != "connect" && c.Topic == "":
		return m, fmt.Errorf("%s needs a topic", c.Operation)
	case c.Operation != "subscribe" && bytes.ContainsAny(m.Topic, "+#"):
		return m, errors.New("the topic of a message cannot hold + or #")
	case c.PayloadFile != "":
		if m.Payload, err = os.ReadFile(c.PayloadFile); err != nil {
			return m, fmt.Errorf("--payload-file: %w", err)
		}
	}
	return m, nil
}

func printDecision(question string, d rules.Decision) {
	if d.Allowed {
		fmt.Printf("%s: allowed by %s\n", question, decider(d.Rule))
	} else {
		fmt.Printf("%s: denied by %s (%s)\n", question, decider(d.Rule), d.Reason)
	}
	switch {
	case d.Observed != "" && d.Allowed:
		fmt.Printf("in observe: would be denied by %s (%s)\n", decider(d.Observed), d.Reason)
	case d.Observed != "":
		fmt.Printf("in observe: would be allowed by %s\n", decider(d.Observed))
	}
}

func decider(rule string) string {
	switch rule {
	case rules.DefaultRule:
		return "the default"
	case rules.ACLRule:
		return "the ACL file"
	case rules.TopicLimitRule:
		return "a topic limit"
	}
	return fmt.Sprintf("rule %q", rule)
}

func printSettings(b *rules.Binding) {
	hold, limits := b.Hold(), b.Limits()
	printIfSet("hold", hold.Mode)
	printIfSet("max_messages", hold.MaxMessages)
	printIfSet("max_bytes", config.Size(hold.MaxBytes))
	printIfSet("max_age", config.Duration(hold.MaxAge))
	printIfSet("expiry", config.Duration(hold.Expiry))
	printIfSet("messages_per_second", limits.MessagesPerSecond)
	printIfSet("bytes_per_second", config.Size(limits.BytesPerSecond))
	printIfSet("max_subscriptions", limits.MaxSubscriptions)
	for _, rule := range b.ObservedSettings() {
		fmt.Printf("in observe: settings would be changed by %s\n", decider(rule))
	}
}

func printIfSet[T comparable](key string, value T) {
	var unset T
	if value != unset {
		fmt.Printf("%s = %v\n", key, value)
	}
}
