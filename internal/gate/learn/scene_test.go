package learn_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/gate/learn"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// visit is what a client does on one connection.
type visit struct {
	rules.Client
	will                        string
	publish, subscribe, receive []string
}

func user(id, name string) rules.Client { return rules.Client{ID: id, Username: name} }

func newLearner() *learn.Learner {
	l := new(learn.Learner)
	l.Configure(learn.Settings{On: true, Node: "one", ListenersThatTieIDs: []string{"tied"}})
	return l
}

func grant(conn *learn.Conn, filters ...string) (news int) {
	var asked [][]byte
	for _, filter := range filters {
		asked = append(asked, []byte(filter))
	}
	return conn.Subscribed(asked, make([]packet.Code, len(asked)))
}

func (v *visit) teach(l *learn.Learner) *learn.Conn {
	opening := learn.Opening{WillTopic: v.will, HasWill: v.will != "", NoID: v.ID == ""}
	l.Connected(&v.Client, opening)
	conn := l.Follow(&v.Client, opening)
	for _, topic := range v.receive {
		conn.Received([]byte(topic))
	}
	for _, topic := range v.publish {
		conn.Published([]byte(topic))
	}
	for _, filter := range v.subscribe {
		grant(conn, filter)
	}
	return conn
}

// refusal names the first thing in the visit that policy denies.
func (v *visit) refusal(policy *rules.Policy) string {
	b := policy.For(v.Client)
	if !b.Connect().Allowed {
		return "connect"
	}
	if v.will != "" && !b.Publish(rules.Message{Topic: []byte(v.will)}).Allowed {
		return "will " + v.will
	}
	for _, topic := range v.publish {
		if !b.Publish(rules.Message{Topic: []byte(topic)}).Allowed {
			return "publish " + topic
		}
	}
	for _, filter := range v.subscribe {
		_, inner, _ := packet.SplitShared([]byte(filter))
		delivered := []byte(strings.NewReplacer("+", "any", "#", "any/thing").Replace(string(inner)))
		delivers := packet.MatchTopic(inner, delivered) && !bytes.Contains(inner, []byte("#/"))
		if !b.Subscribe([]byte(filter), 2).Allowed || delivers && !b.Receive(rules.Message{Topic: delivered, QoS: 2}).Allowed {
			return "subscribe " + filter
		}
	}
	for _, topic := range v.receive {
		if !b.Receive(rules.Message{Topic: []byte(topic)}).Allowed {
			return "receive " + topic
		}
	}
	return ""
}

func summaryOf(t testing.TB, l *learn.Learner) learn.Summary {
	t.Helper()
	var lines bytes.Buffer
	testbed.Must(t, l.Write(&lines))
	summary, err := learn.Read(&lines)
	testbed.Must(t, err)
	return summary
}

// outcome is a proposal as it is printed, and pasted into a config that denies by default.
type outcome struct {
	t    testing.TB
	text string
	*config.Config
}

func propose(t testing.TB, perClient bool, learners ...*learn.Learner) outcome {
	t.Helper()
	var summaries []learn.Summary
	for _, l := range learners {
		summaries = append(summaries, summaryOf(t, l))
	}
	proposal, err := learn.Propose(summaries, perClient)
	testbed.Must(t, err)
	var text strings.Builder
	testbed.Must(t, proposal.Print(&text))
	const base = "data_dir='d'\n[[listener]]\nurl='mqtt://127.0.0.1:1'\n[[upstream]]\nurl='mqtt://127.0.0.1:2'\n[policy]\ndefault='deny'\n"
	cfg, err := config.Parse([]byte(base+text.String()), ".")
	if err != nil {
		t.Fatalf("%v in:\n%.4000s", err, &text)
	}
	for _, warning := range cfg.Warnings {
		if !strings.Contains(warning.String(), "no listener asks for client certificates") {
			t.Fatalf("%v in:\n%.4000s", warning, &text)
		}
	}
	return outcome{t, text.String(), cfg}
}

// learnFrom also requires that the rules allow the visits.
func learnFrom(t testing.TB, visits ...visit) outcome {
	t.Helper()
	l := newLearner()
	for i := range visits {
		visits[i].teach(l)
	}
	o := propose(t, false, l)
	o.allows(visits...)
	return o
}

func (o outcome) allows(visits ...visit) {
	o.t.Helper()
	for _, v := range visits {
		if what := v.refusal(o.Policy.Compiled()); what != "" {
			o.t.Fatalf("%q of %q, user %q, is refused by:\n%.6000s", what, v.ID, v.Username, o.text)
		}
	}
}

func (o outcome) refuses(visits ...visit) {
	o.t.Helper()
	for _, v := range visits {
		if v.refusal(o.Policy.Compiled()) == "" {
			o.t.Errorf("%+v is allowed by:\n%.6000s", v, o.text)
		}
	}
}

func (o outcome) hasOneRule() {
	o.t.Helper()
	if len(o.Rules) != 1 {
		o.t.Errorf("want one rule, got %d:\n%.6000s", len(o.Rules), o.text)
	}
}

func (o outcome) says(phrase string) bool {
	return strings.Contains(strings.ReplaceAll(o.text, "\n#  ", ""), phrase)
}

func (o outcome) mustSay(phrases ...string) {
	o.t.Helper()
	for _, phrase := range phrases {
		if !o.says(phrase) {
			o.t.Errorf("no %q in:\n%.6000s", phrase, o.text)
		}
	}
}

func publishes(c rules.Client, topics ...string) visit { return visit{Client: c, publish: topics} }

func subscribes(c rules.Client, filters ...string) visit { return visit{Client: c, subscribe: filters} }

func fleetOf(n int, member func(i int) visit) []visit {
	visits := make([]visit, n)
	for i := range visits {
		visits[i] = member(i + 1)
	}
	return visits
}
