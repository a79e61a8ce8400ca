package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/doctor"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
)

type doctorCmd struct {
	URL string `arg:"" help:"A broker that you run, or mqttwall in front of it: mqtt://, mqtts://, ws:// or wss://HOST[:PORT]."`

	Intrusive   bool   `help:"Also send malformed frames, large packets, a flood and a wrong password, and open many connections. This can crash a fragile broker."`
	Links       int    `default:"200" help:"With --intrusive, how many idle connections to open. Give the number of your devices to learn whether they need a shared link."`
	MQTTVersion string `name:"mqtt-version" default:"3.1.1" enum:"3.1,3.1.1,5.0" help:"The version to examine, if the broker speaks it: 3.1, 3.1.1 or 5.0."`

	Username     string `short:"u" placeholder:"NAME" help:"The user name."`
	Password     string `env:"MQTTWALL_PASSWORD" placeholder:"TEXT" help:"The password. Other users of this machine can see a flag, but not the variable."`
	PasswordFile string `type:"path" placeholder:"FILE" help:"Read the password from a file instead."`
	CAFile       string `type:"path" placeholder:"FILE" help:"The roots to verify the broker with (default: the system's)."`
	CertFile     string `type:"path" placeholder:"FILE" help:"A client certificate."`
	KeyFile      string `type:"path" placeholder:"FILE" help:"Its key."`
	ServerName   string `placeholder:"NAME" help:"The name in the broker's certificate (default: the URL's host)."`

	AllowCommonName bool   `help:"Accept a broker's certificate that has its name as the common name, and not as a SAN."`
	Fingerprint     string `placeholder:"SHA256" help:"Accept only the certificate with this fingerprint, whatever its CA, names and dates."`

	ClientIDPrefix string        `name:"client-id-prefix" default:"mwdoctor" help:"How its client ids start."`
	TopicPrefix    string        `default:"mqttwall/doctor" help:"How its topics start."`
	Timeout        time.Duration `default:"10s" help:"How long to wait for each answer."`
	JSON           bool          `help:"Print JSON instead of a table."`
	Quiet          bool          `short:"q" help:"Show no progress."`
}

func (c *doctorCmd) Validate() error {
	const longestPrefix, longestCredential = 200, 65535
	switch {
	case c.TopicPrefix == "" || strings.ContainsAny(c.TopicPrefix, "+#"):
		return errors.New("--topic-prefix must be a topic, without + or #")
	case max(len(c.TopicPrefix), len(c.ClientIDPrefix)) > longestPrefix:
		return fmt.Errorf("a prefix can have at most %d bytes", longestPrefix)
	case max(len(c.Username), len(c.Password)) > longestCredential:
		return fmt.Errorf("a user name or password can have at most %d bytes", longestCredential)
	case c.Links < 1 || c.Timeout <= 0:
		return errors.New("--links and --timeout must be above 0")
	}
	return nil
}

func (c *doctorCmd) Run(ctx context.Context) error {
	if c.PasswordFile != "" {
		text, err := os.ReadFile(c.PasswordFile)
		if err != nil {
			return fmt.Errorf("--password-file: %w", err)
		}
		c.Password = strings.TrimRight(string(text), "\r\n")
		if err := c.Validate(); err != nil {
			return err
		}
	}
	report, err := doctor.Examine(ctx, c.options())
	if err != nil {
		return err
	}
	if !c.JSON {
		return report.WriteText(os.Stdout)
	}
	return printJSON(report)
}

func (c *doctorCmd) options() doctor.Options {
	options := doctor.Options{
		Target: doctor.Target{
			URL: c.URL,
			TLS: doctor.TLS{
				CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, ServerName: c.ServerName,
				AllowCommonName: c.AllowCommonName, Fingerprint: c.Fingerprint,
			},
		},
		Version:  probe.Versions[c.MQTTVersion],
		Username: c.Username, Password: c.Password,
		ClientIDPrefix: c.ClientIDPrefix, TopicPrefix: strings.TrimSuffix(c.TopicPrefix, "/"),
		Timeout: c.Timeout, Intrusive: c.Intrusive, Links: c.Links,
	}
	if !c.Quiet {
		options.Progress = func(done, total int, title string) { fmt.Fprintf(os.Stderr, "[%2d/%d] %s\n", done+1, total, title) }
	}
	return options
}
