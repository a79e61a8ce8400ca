package operate_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/pki"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/test/testca"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

const learnOn = "[policy]\nlearn = true\n"

func (n *node) learned(flags ...string) string {
	n.t.Helper()
	return n.run(append([]string{"rules", "learn"}, flags...)...)
}

func (n *node) wantNoRules(why string) {
	n.t.Helper()
	if stdout, stderr, err := n.try("rules", "learn"); err == nil || stdout != "" || !strings.Contains(stderr, why) {
		n.t.Errorf("want a failure with %q, got %v:\n%s%s", why, err, stdout, stderr)
	}
}

// meterSite is Paho clients in front of mosquitto.
type meterSite struct {
	*node
	meters int
}

func (s *meterSite) connect(id, user string, options testbed.PahoOptions) *testbed.Paho {
	options.ClientID, options.Username, options.Password = id, user, "secret"
	return testbed.ConnectPaho(s.t, s.Addr, options)
}

// workOneDay has each message arrive. Meters with an odd number are held.
func (s *meterSite) workOneDay(day uint32) {
	s.t.Helper()
	office := s.connect(fmt.Sprintf("office_%08x", 0x9e3779b9*day), "office", testbed.PahoOptions{Version: 5})
	defer office.Disconnect()
	office.Subscribe("$share/billing/site/+/power", 1)
	for i := range s.meters {
		id := fmt.Sprint("meter-", i)
		meter := s.connect(id, "meters", testbed.PahoOptions{
			Version: uint8(4 + i/2%2), Persistent: i%2 == 1, Will: &testbed.Message{Topic: "site/" + id + "/gone", Payload: "gone"},
		})
		meter.Subscribe("cmd/"+id+"/#", 1)
		office.Publish(fmt.Sprintf("cmd/%s/%d", id, 1_790_000_000+day*100+uint32(i)), 1, "read")
		meter.Expect("read")
		meter.Publish("site/"+id+"/power", 1, id)
		office.Expect(id)
		meter.Disconnect()
	}
}

func TestLearnReviewObserveEnforce(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t, testbed.MosquittoOptions{Users: map[string]string{"meters": "secret", "office": "secret"}})
	steps := regexp.MustCompile("(?s)```toml\n *(\\[policy].*?|\\[\\[rule]]\n *name = \"not-learned\".*?)```").FindAllStringSubmatch(readPage(t, "guides/rollout.md"), -1)
	s := &meterSite{newNode(t, nil), 12}
	base := s.Config(broker.Addr, fmt.Sprintf("[admin]\nlisten = %q\n", s.admin))
	apply := func(policy string) {
		s.Configure(base + policy)
		if _, warnings, err := s.try("check"); err != nil || strings.Contains(warnings, "warning") {
			t.Fatalf("check: %v\n%s\n%s", err, warnings, policy)
		}
		s.run("reload")
	}
	s.Configure(base)
	s.start()
	s.wantNoRules("learning is off; set learn = true")
	apply(steps[0][1])
	s.wantNoRules("no client has been accepted")

	s.workOneDay(1)
	s.Restart()
	rules := s.learned()
	t.Log(rules)
	wantMatch(t, rules, `^topics = \["site/\{client_id}/gone", "site/\{client_id}/power"]$`)
	wantMatch(t, rules, `^# RISK: Nothing in mqttwall ties client ids`)
	if n := strings.Count(rules, "[[rule]]"); n != 4 {
		t.Errorf("%d rules for two kinds of client that publish and subscribe", n)
	}

	apply(steps[1][1] + rules)
	s.workOneDay(2)
	apply(steps[0][1] + rules + steps[2][1])
	s.workOneDay(3)
	apply("[policy]\ndefault = \"deny\"\n" + rules)
	s.meters++
	s.workOneDay(4)

	stray := testbed.Connect(t, s.Addr, probe.Login(probe.Clean(packet.V5, "meter-2"), "meters", "secret"))
	if err := stray.Raw.Publish(probe.Message("site/meter-3/power", 1, "forged")); err == nil {
		t.Error("a meter has written to another's topic")
	}
	if codes := stray.Subscribe(1, "cmd/meter-3/#", "cmd/meter-2/#"); !codes[0].Failed() || codes[1].Failed() {
		t.Errorf("another's filter and its own got %v", codes)
	}
	if s.admits(probe.Login(probe.Clean(packet.V311, "laptop"), "meters", "secret")) {
		t.Error("a client that is no meter got in")
	}
	s.WaitAudit(testbed.Record{"event": "denied", "client_id": "laptop"})
	if denied := s.Audit(testbed.Record{"event": "denied"}); len(denied) != 3 {
		t.Errorf("want only the three refusals of the strays, got %v", denied)
	}
}

func TestLearningTakesOnlyWhatWasAccepted(t *testing.T) {
	t.Parallel()
	const policy = learnOn + "default = \"allow\"\n[[rule]]\naction = \"deny\"\non = [\"publish\", \"subscribe\"]\ntopics = [\"ok/bad-rule\"]\n"
	for path, settings := range map[string]string{
		"relayed": "[sessions]\nhold = \"none\"\n",
		"held":    "[sessions]\nhold = \"all\"\n",
		"shared":  "links = \"shared\"\nshared_topics = [\"ok/#\"]\nusername = \"link\"\npassword = \"secret\"\n",
	} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, testbed.StartLenient(t, lenient.Options{
				Users:  map[string]string{"user": "secret", "bad-user": "other", "link": "secret"},
				Faults: lenient.Faults{RefuseSubscribe: []string{"bad-broker"}},
			}))
			n.Configure(n.Config(n.broker.Addr(), fmt.Sprintf("%s[admin]\nlisten = %q\n%s", settings, n.admin, policy)))
			n.start()
			pipeline := func(name, topic string) *testbed.Client {
				connect, client := probe.Login(probe.Clean(packet.V311, name+"-id"), name, "secret"), testbed.Dial(t, n.Addr)
				connect.Will = &packet.Will{Topic: []byte(topic + "/will")}
				message := probe.Message(topic+"/early", 0, "x")
				burst := client.Raw.Subscription(1, topic+"/filter").Append(message.Append(connect.Append(nil), packet.V311), packet.V311)
				testbed.Must(t, client.Raw.SendRaw(burst))
				client.Raw.Version = packet.V311
				return client
			}
			pipeline("bad-user", "ok/bad-login").ExpectClose()
			client := pipeline("user", "ok")
			client.Expect(packet.CONNACK)
			client.Expect(packet.SUBACK)
			client.Subscribe(1, "bad-broker", "ok/plain")
			client.Subscribe(1, "ok/bad-rule", "ok/split", "bad-broker")
			client.Publish("ok/bad-rule", 1, "x")
			client.SendHex("30 08 0005 6261642f2b 78") // to bad/+
			client.ExpectClose()

			rules := n.learned()
			wantMatch(t, rules, `^topics = \["ok/early", "ok/will"]$`)
			wantMatch(t, rules, `^topics = \["ok/filter", "ok/plain", "ok/split"]$`)
			if strings.Contains(rules, "bad") {
				t.Errorf("refused traffic is in:\n%s", rules)
			}
		})
	}
}

func TestLearningFollowsReloadsOnOpenConnections(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]packet.Connect{"relayed": probe.Clean(packet.V5, "early"), "held": persistent("early")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startNode(t, startBroker(t), "")
			reload := func(policy string) { n.Configure(n.config(policy)); n.run("reload") }
			connect.Will = &packet.Will{Topic: []byte("last/words")}
			client := testbed.Connect(t, n.Addr, connect)
			client.Subscribe(1, "news/+")
			client.Publish("before", 1, "x")

			reload(learnOn)
			wantMatch(t, n.learned(), `^topics = \["last/words"]$`)
			client.Publish("during", 1, "x")
			n.broker.Inject(probe.Message("news/today", 1, "x"))
			client.Receive("x")
			reload("")
			client.Publish("after", 1, "x")
			rules := n.learned()
			wantMatch(t, rules, `^# NOTE: Learning is off`)
			wantMatch(t, rules, `^topics = \["during", "last/words"]$`)
			wantMatch(t, rules, `^# RISK: For "news/today", only deliveries were seen`)

			reload(learnOn)
			n.learned("--reset")
			n.WaitAudit(testbed.Record{"event": "admin", "action": "reset_learned"})
			client.Publish("afresh", 1, "x")
			wantMatch(t, n.learned(), `^topics = \["afresh", "last/words"]$`)
		})
	}
}

func TestLearnedRulesAdmitClientsThatLeaveTheirIDToTheServer(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), learnOn)
	visit := func() {
		client := testbed.Connect(t, n.Addr, probe.Login(probe.Clean(packet.V5, ""), "app", "secret"))
		id, _ := client.Connack.Properties.Bytes(packet.AssignedClientIdentifier)
		client.Publish("from/"+string(id), 1, "x") // on 5.0, a refusal fails it
	}
	visit()
	wantMatch(t, n.learned(), `^topics = \["from/\{client_id}"]$`)
	n.Configure(n.config("[policy]\ndefault = \"deny\"\n" + n.learned()))
	n.run("reload")
	visit()
}

func TestLearningKnowsWhenACertificateTiesTheClientID(t *testing.T) {
	t.Parallel()
	for _, tied := range []bool{false, true} {
		ca, n := testca.New(t, "root"), newNode(t, startBroker(t))
		tls := fmt.Sprintf("[listener.tls]\n%sclient_ca_file = %q\nclient_name = \"dns\"\nclient_id_must_match = %t\n[[upstream]]", ca.Server(pki.ECDSA).TOML(), ca.CertFile, tied)
		n.Configure(strings.NewReplacer("mqtt://"+n.Addr, "mqtts://"+n.Addr, "[[upstream]]", tls).Replace(n.config(learnOn)))
		n.start()
		for i := range 5 {
			id, serial := fmt.Sprint("meter-", i), fmt.Sprint("serial-", i)
			cert := ca.Issue(&x509.Certificate{
				Subject: pkix.Name{CommonName: serial}, DNSNames: []string{id}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
				NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
			}, pki.ECDSA)
			testbed.ConnectPaho(t, n.Addr, testbed.PahoOptions{ClientID: id, TLS: ca.ClientTLS(cert)}).Publish(serial+"/"+id, 1, "x")
		}
		rules := n.learned()
		wantMatch(t, rules, `^cert_names = \["serial-\*"]\ntopics = \["\{cert_cn}/\{client_id}"]$`)
		if strings.Contains(rules, "RISK:") == tied {
			t.Errorf("with client_id_must_match = %t:\n%s", tied, rules)
		}
	}
}

func TestLearnMergesSeveralNodes(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	nodes := []*node{startNode(t, broker, learnOn), startNode(t, broker, learnOn)}
	for i := range 6 {
		id := fmt.Sprint("meter-", i)
		testbed.Connect(t, nodes[i%2].Addr, probe.Clean(packet.V311, id)).Publish("site/"+id, 1, "x")
	}
	other := "http://" + nodes[1].admin
	both := []string{"--node", other + "=" + nodes[1].tokenFile(), "--node", "http://" + nodes[0].admin}
	wantMatch(t, nodes[0].learned(both...), `^# Seen from 6 clients, such as "meter-0": 6 messages(?s:.*)^client_ids = \["meter-\*"]$`)
	if stdout, stderr, err := nodes[0].try("rules", "learn", "--node", other); err == nil || stdout != "" || !strings.Contains(stderr, other) {
		t.Errorf("a node that refuses the token gave %v:\n%s%s", err, stdout, stderr)
	}
	nodes[0].learned(append(both, "--reset")...)
	wantMatch(t, nodes[1].learned(), `^# Seen from 3 clients, such as "meter-1": connections alone`)
}
