package certs

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/libdns/libdns"
	"github.com/miekg/dns"
	"go.uber.org/zap"

	"github.com/mqttwall/mqttwall/internal/config"
)

const (
	recordTTL      = 60  // seconds
	tsigFudge      = 300 // seconds of clock skew, as RFC 8945 recommends
	updateTimeout  = 10 * time.Second
	commandTimeout = 2 * time.Minute
)

func dnsSolver(settings *config.ACMEDNS, logger *zap.Logger) *certmagic.DNS01Solver {
	return &certmagic.DNS01Solver{DNSManager: certmagic.DNSManager{
		DNSProvider:        dnsProvider{settings},
		Resolvers:          settings.Resolvers,
		PropagationDelay:   time.Duration(settings.PropagationDelay),
		PropagationTimeout: time.Duration(settings.PropagationTimeout),
		Logger:             logger,
	}}
}

// dnsProvider publishes and removes the TXT records of dns-01.
type dnsProvider struct{ *config.ACMEDNS }

// recordChange is also the argument that a command gets.
type recordChange string

const (
	present recordChange = "present"
	cleanup recordChange = "cleanup"
)

func (p dnsProvider) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, p.apply(ctx, present, zone, records)
}

func (p dnsProvider) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, p.apply(ctx, cleanup, zone, records)
}

func (p dnsProvider) apply(ctx context.Context, change recordChange, zone string, records []libdns.Record) error {
	for _, record := range records {
		name, text := dns.Fqdn(libdns.AbsoluteName(record.RR().Name, zone)), record.RR().Data
		var err error
		if p.Server != "" {
			err = p.update(ctx, change, zone, name, text)
		} else {
			err = p.run(ctx, change, name, text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// update sends an RFC 2136 update. It touches only our own record, since other
// orders may have theirs under the same name.
func (p dnsProvider) update(ctx context.Context, change recordChange, zone, name, text string) error {
	records := []dns.RR{&dns.TXT{
		Hdr: dns.RR_Header{Name: name, Rrtype: dns.TypeTXT, Class: dns.ClassINET, Ttl: recordTTL},
		Txt: []string{text},
	}}
	msg := new(dns.Msg).SetUpdate(dns.Fqdn(zone))
	if change == present {
		msg.Insert(records)
	} else {
		msg.Remove(records)
	}
	key := dns.CanonicalName(p.TSIGName)
	msg.SetTsig(key, dns.Fqdn(p.TSIGAlgorithm), tsigFudge, time.Now().Unix())
	client := dns.Client{Net: "tcp", Timeout: updateTimeout, TsigSecret: map[string]string{key: string(p.TSIGSecret)}}
	reply, _, err := client.ExchangeContext(ctx, msg, p.Server)
	// A refusal of the key comes with a signature that fails too, and says more.
	if reply != nil && reply.Rcode != dns.RcodeSuccess {
		return fmt.Errorf("%s answered the update of %s with %s; check the TSIG key, the clock, and what the key may change",
			p.Server, name, dns.RcodeToString[reply.Rcode])
	}
	if err != nil {
		return fmt.Errorf("update of %s at %s: %w", name, p.Server, err)
	}
	return nil
}

func (p dnsProvider) run(ctx context.Context, change recordChange, name, text string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	args := slices.Concat(p.Command[1:], []string{string(change), name, text})
	cmd := exec.CommandContext(ctx, p.Command[0], args...)
	cmd.WaitDelay = time.Second
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %.500q", p.Command[0], change, err, strings.TrimSpace(string(output)))
	}
	return nil
}
