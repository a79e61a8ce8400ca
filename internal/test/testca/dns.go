package testca

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// The zone that DNS serves, and the key that it takes updates under.
const (
	Zone       = "example.test."
	TSIGName   = "mqttwall."
	TSIGSecret = "dGhlIGtleSBvZiB0aGUgdGVzdCB6b25lLCAzMiBieXQ="
)

// DNS is the name server of Zone. Every name has the address 127.0.0.1. It
// forwards nothing.
type DNS struct {
	Addr string

	mu      sync.Mutex
	texts   map[string][]string
	lookup  func(name string) []string
	updates int
}

// StartDNS serves on one port by UDP and TCP.
func StartDNS(t testing.TB) *DNS {
	t.Helper()
	d := &DNS{Addr: testbed.Addr(t), texts: map[string][]string{}}
	for _, network := range []string{"udp", "tcp"} {
		started := make(chan error, 2)
		server := &dns.Server{
			Addr: d.Addr, Net: network, Handler: d, TsigSecret: map[string]string{TSIGName: TSIGSecret},
			MsgAcceptFunc:     func(dns.Header) dns.MsgAcceptAction { return dns.MsgAccept },
			NotifyStartedFunc: func() { started <- nil },
		}
		go func() { started <- server.ListenAndServe() }()
		testbed.Must(t, <-started)
		t.Cleanup(func() { _ = server.Shutdown() })
	}
	return d
}

// TOML returns the [acme.dns] table that updates this server.
func (d *DNS) TOML() string {
	return fmt.Sprintf("[acme.dns]\nserver = %q\ntsig_name = %q\ntsig_secret = %q\n", d.Addr, TSIGName, TSIGSecret)
}

// AlsoServe adds the TXT records that lookup returns to those from updates.
func (d *DNS) AlsoServe(lookup func(name string) []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lookup = lookup
}

// Records returns the number of updates taken, and of TXT records that they left.
func (d *DNS) Records() (updates, left int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, texts := range d.texts {
		left += len(texts)
	}
	return d.updates, left
}

// ServeDNS answers a query or an update.
func (d *DNS) ServeDNS(w dns.ResponseWriter, req *dns.Msg) {
	d.mu.Lock()
	defer d.mu.Unlock()
	reply := new(dns.Msg).SetReply(req)
	reply.Authoritative = true
	switch signature := req.IsTsig(); {
	case len(req.Question) != 1 || !dns.IsSubDomain(Zone, req.Question[0].Name):
		reply.Rcode = dns.RcodeRefused
	case req.Opcode != dns.OpcodeUpdate:
		reply.Answer = d.answer(req.Question[0])
	case signature == nil || w.TsigStatus() != nil || req.Question[0].Name != Zone:
		reply.Rcode = dns.RcodeNotAuth
	default:
		d.update(req.Ns)
		reply.SetTsig(TSIGName, signature.Algorithm, signature.Fudge, time.Now().Unix())
	}
	_ = w.WriteMsg(reply)
}

func (d *DNS) update(records []dns.RR) {
	d.updates++
	for _, record := range records {
		txt, ok := record.(*dns.TXT)
		if !ok {
			continue
		}
		name, text := txt.Hdr.Name, strings.Join(txt.Txt, "")
		d.texts[name] = slices.DeleteFunc(d.texts[name], func(old string) bool { return old == text })
		if txt.Hdr.Class == dns.ClassINET {
			d.texts[name] = append(d.texts[name], text)
		}
	}
}

func (d *DNS) answer(q dns.Question) []dns.RR {
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET}
	var records []dns.RR
	switch {
	case q.Qtype == dns.TypeA:
		records = append(records, &dns.A{Hdr: header, A: net.IPv4(127, 0, 0, 1)})
	case q.Qtype == dns.TypeSOA && q.Name == Zone:
		records = append(records, &dns.SOA{Hdr: header, Ns: "ns." + Zone, Mbox: "admin." + Zone})
	case q.Qtype == dns.TypeTXT:
		texts := d.texts[q.Name]
		if d.lookup != nil {
			texts = slices.Concat(texts, d.lookup(q.Name))
		}
		for _, text := range texts {
			records = append(records, &dns.TXT{Hdr: header, Txt: []string{text}})
		}
	}
	return records
}
