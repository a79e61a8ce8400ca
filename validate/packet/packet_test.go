package packet

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"testing"
)

func unhex(s string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

var topic = []byte("t")

// wireCases pin the layout, which a round trip alone would not.
var wireCases = []struct {
	version Version
	packet  codec
	hex     string
}{
	{V311, &versionedConnect{Connect{Version: V311, Bridge: true, CleanStart: true, KeepAlive: 60, ClientID: topic}},
		"10 0d 0004 4d515454 84 02 003c 000174"},
	{V5, &versionedConnect{Connect{Version: V5, Will: &Will{QoS: 2, Retain: true, Topic: topic}, HasPassword: true, Password: topic}},
		"10 16 0004 4d515454 05 74 0000 00 0000 00 000174 0000 000174"},
	{V31, &Connack{SessionPresent: true}, "20 02 00 00"},
	{V5, &Connack{SessionPresent: true, Properties: Properties{}.WithUint(ReceiveMaximum, 10)}, "20 06 01 00 03 21000a"},
	{V311, &Publish{Dup: true, QoS: 1, Retain: true, Topic: topic, ID: 258, Payload: topic}, "3b 06 000174 0102 74"},
	{V311, &Ack{Type: PUBREL, ID: 1, Code: NotAuthorized}, "62 02 0001"},
	{V5, &Ack{Type: PUBACK, ID: 1, Code: NotAuthorized}, "40 03 0001 87"},
	{V5, &Subscribe{ID: 1, Subscriptions: []Subscription{{topic, 1, true, true, 2}}}, "82 07 0001 00 000174 2d"},
	{V311, &Suback{ID: 1, Codes: []Code{GrantedQoS1, NotAuthorized}}, "90 04 0001 01 80"},
	{V311, &Unsubscribe{ID: 1, Filters: [][]byte{topic}}, "a2 05 0001 000174"},
	{V311, &Unsuback{ID: 1, Codes: []Code{Success}}, "b0 02 0001"},
	{V5, &Disconnect{Code: SessionTakenOver}, "e0 01 8e"},
	{V5, &Auth{Code: ContinueAuthentication}, "f0 02 18 00"},
}

func TestAppend(t *testing.T) {
	for _, c := range wireCases {
		if got := c.packet.Append(nil, c.version); !bytes.Equal(got, unhex(c.hex)) {
			t.Errorf("%s is written as %x, want %s", describe(c.packet), got, c.hex)
		}
	}
	if got := AppendPingresp(AppendPingreq(nil)); !bytes.Equal(got, unhex("c000 d000")) {
		t.Errorf("the pings are %x", got)
	}
}

func TestParseHeader(t *testing.T) {
	for text, length := range map[string]int{"3b00": 0, "3b7f": 127, "3b8001": 128, "3b808001": 16384, "3bffffff7f": MaxLength} {
		b := unhex(text)
		if h, err := ParseHeader(b); err != nil || h != (Header{PUBLISH, 0xb, len(b), length}) || h.Padded() {
			t.Errorf("%s gives %+v, %v", text, h, err)
		}
		for n := range b {
			if _, err := ParseHeader(b[:n]); !errors.Is(err, ErrShort) {
				t.Errorf("%s cut to %d bytes gives %v", text, n, err)
			}
		}
	}
	if _, err := ParseHeader(unhex("30ffffffff")); err == nil || err.Error() != "the remaining length runs past four bytes (byte 4)" {
		t.Errorf("a fifth length byte gives %v", err)
	}
}

func TestOnly31MayLeaveOutFlaggedCredentials(t *testing.T) {
	var p Connect
	if err := p.Parse(unhex("10 12 0006 4d5149736470 03 c2 003c 000161 000175")); err != nil || !p.HasUsername || p.HasPassword {
		t.Errorf("3.1 gives %+v, %v", p, err)
	}
	err := p.Parse(unhex("10 10 0004 4d515454 04 c2 003c 000161 000175"))
	if e, ok := errors.AsType[*Error](err); !ok || *e != (Error{Truncated, "password", 18}) || string(p.ClientID) != "a" {
		t.Errorf("3.1.1 gives %+v, %v", p, err)
	}
}

func TestProperties(t *testing.T) {
	p := Properties{}.WithUint(MaximumQoS, 1).WithUint(TopicAlias, 2).WithUint(MessageExpiryInterval, 3).
		WithUint(SubscriptionIdentifier, 128).WithBytes(ContentType, topic).WithUser(topic, nil)
	if want := unhex("2401 230002 0200000003 0b8001 03000174 26000174 0000"); !bytes.Equal(p, want) {
		t.Fatalf("the list is %x", p)
	}
	if n, ok := p.Uint(SubscriptionIdentifier); !ok || n != 128 {
		t.Errorf("Uint gives %d, %v", n, ok)
	}
	if b, ok := p.Bytes(ContentType); !ok || !bytes.Equal(b, topic) {
		t.Errorf("Bytes gives %q, %v", b, ok)
	}
	if _, ok := p.Without(TopicAlias).Uint(TopicAlias); ok || len(p.Without(TopicAlias, MaximumQoS)) != len(p)-5 {
		t.Errorf("Without leaves %x", p.Without(TopicAlias))
	}
}

func TestAddingAPropertyLeavesTheFrameAlone(t *testing.T) {
	frame := unhex("30 09 000174 02 0100 787878")
	var p Publish
	if err := p.Parse(frame, V5); err != nil {
		t.Fatal(err)
	}
	if p.Properties.WithUint(TopicAlias, 1); string(p.Payload) != "xxx" {
		t.Errorf("the payload became %x", p.Payload)
	}
}

func TestConnackCode(t *testing.T) {
	for code := range RefusedNotAuthorized + 1 {
		if reason := ConnackCode(V5, code); !reason.ValidIn(CONNACK) || ConnackCode(V311, reason) != code {
			t.Errorf("return code %d becomes %v, then %v", code, reason, ConnackCode(V311, reason))
		}
	}
	if got := ConnackCode(V31, QuotaExceeded); got != RefusedServerUnavailable {
		t.Errorf("a full quota is %v", got)
	}
}

func TestMatchTopic(t *testing.T) {
	for _, c := range []struct{ filter, matches, misses string }{
		{"a/#", "a a/ a/b a/b/c", "b ab /a"},
		{"#", "a / a/$b", "$SYS $SYS/a"},
		{"+", "a", "/a a/ $a"},
		{"+/+", "/a a/ / a/b", "a a/b/c $a/b"},
		{"a/+/#", "a/b a/ a/b/c", "a"},
		{"$SYS/#", "$SYS $SYS/a", "SYS/a"},
		{"a/b", "a/b", "a a/b/ A/b"},
	} {
		for want, topics := range map[bool]string{true: c.matches, false: c.misses} {
			for name := range strings.FieldsSeq(topics) {
				if MatchTopic([]byte(c.filter), []byte(name)) != want {
					t.Errorf("%s matches %s: want %v", c.filter, name, want)
				}
			}
		}
	}
}

func TestSplitShared(t *testing.T) {
	for filter, want := range map[string][2]string{
		"$share/g/a/#": {"g", "a/#"}, "$share/g": {"g", ""}, "$shared/g": {"", "$shared/g"}, "$share": {"", "$share"},
	} {
		group, rest, shared := SplitShared([]byte(filter))
		if [2]string{string(group), string(rest)} != want || shared != (want[0] != "") {
			t.Errorf("%s gives %q, %q, %v", filter, group, rest, shared)
		}
	}
}
