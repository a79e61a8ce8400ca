package session_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// Transcripts and traces write a packet as its type, then topics and payloads,
// flags, and key=value pairs: "PUBLISH t/a hello qos=1 id=7 dup".

var propertyNames = map[string]packet.PropertyID{
	"format": packet.PayloadFormatIndicator, "message_expiry": packet.MessageExpiryInterval,
	"subscription_id": packet.SubscriptionIdentifier, "session_expiry": packet.SessionExpiryInterval,
	"server_keep_alive": packet.ServerKeepAlive, "will_delay": packet.WillDelayInterval,
	"wants_response_info": packet.RequestResponseInformation, "receive_max": packet.ReceiveMaximum,
	"alias_max": packet.TopicAliasMaximum, "alias": packet.TopicAlias, "max_qos": packet.MaximumQoS,
	"retain_available": packet.RetainAvailable, "max_packet": packet.MaximumPacketSize,
	"shared_available": packet.SharedSubscriptionAvailable, "ids_available": packet.SubscriptionIdentifierAvailable,
	"content_type": packet.ContentType, "response_topic": packet.ResponseTopic, "correlation": packet.CorrelationData,
	"server_reference": packet.ServerReference, "reason": packet.ReasonString,
	"assigned_id": packet.AssignedClientIdentifier, "response_info": packet.ResponseInformation, "property": packet.UserProperty,
}

var textProperties = []packet.PropertyID{
	packet.ContentType, packet.ResponseTopic, packet.CorrelationData, packet.AssignedClientIdentifier, packet.ResponseInformation,
	packet.ServerReference, packet.ReasonString,
}

// words are the arguments of a command.
type words []string

func (w words) has(flag string) bool { return slices.Contains(w, flag) }

// text returns the last value of a key, so that defaults can stand in front.
func (w words) text(key string) (value string, ok bool) {
	for _, word := range w {
		if rest, found := strings.CutPrefix(word, key+"="); found {
			value, ok = rest, true
		}
	}
	return value, ok
}

func (w words) bytes(key string) []byte {
	value, _ := w.text(key)
	return []byte(value)
}

func (w words) number(key string) int {
	if value, ok := w.text(key); ok {
		return number(value)
	}
	return 0
}

func number(text string) int {
	return int(must(strconv.ParseInt(text, 0, 32)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// plain returns the words that are neither flags nor pairs. `""` is empty, and "x*9" is nine of x.
func (w words) plain() (plain [][]byte) {
	for _, word := range w {
		if strings.Contains(word, "=") || slices.Contains([]string{"dup", "retain", "no_local", "as_published"}, word) {
			continue
		}
		if unit, times, ok := strings.Cut(word, "*"); ok {
			word = strings.Repeat(unit, number(times))
		}
		plain = append(plain, []byte(strings.Trim(word, `"`)))
	}
	return plain
}

// properties returns those whose keys start with prefix.
func (w words) properties(prefix string) (props packet.Properties) {
	for _, word := range w {
		key, value, _ := strings.Cut(word, "=")
		key, prefixed := strings.CutPrefix(key, prefix)
		switch id, known := propertyNames[key]; {
		case !known || !prefixed:
		case id == packet.UserProperty:
			props = append(append(props, byte(id), 0, 1, 'k', 0, byte(len(value))), value...)
		case slices.Contains(textProperties, id):
			props = props.WithBytes(id, []byte(value))
		default:
			props = props.Without(id).WithUint(id, uint32(number(value)))
		}
	}
	return props
}

func (w words) connect(clientID string) *packet.Connect {
	c := &packet.Connect{
		Version: packet.V311, ClientID: []byte(clientID), CleanStart: w.has("clean"), Bridge: w.has("bridge"),
		KeepAlive: uint16(w.number("keep_alive")), HasUsername: true, HasPassword: true, Username: w.bytes("user"), Password: w.bytes("password"),
	}
	if w.has("3.1") {
		c.Version = packet.V31
	} else if w.has("5.0") {
		c.Version, c.Properties = packet.V5, w.properties("")
	}
	if payload, ok := w.text("will"); ok {
		c.Will = &packet.Will{QoS: 1, Retain: w.has("will.retain"), Topic: []byte("status"), Payload: []byte(payload), Properties: w.properties("will.")}
	}
	return c
}

func (w words) frame(v packet.Version) []byte {
	kind, rest := w[0], w[1:]
	plain, id, qos, props := rest.plain(), packet.ID(rest.number("id")), packet.QoS(rest.number("qos")), rest.properties("")
	var codes []packet.Code
	for _, code := range strings.FieldsFunc(string(rest.bytes("codes")), func(r rune) bool { return r == ',' }) {
		codes = append(codes, packet.Code(number(code)))
	}
	switch kind {
	case "PUBLISH":
		p := packet.Publish{Topic: plain[0], Payload: plain[1], QoS: qos, ID: id, Dup: rest.has("dup"), Retain: rest.has("retain"), Properties: props}
		return p.Append(nil, v)
	case "SUBSCRIBE":
		p := packet.Subscribe{ID: id, Properties: props}
		for _, filter := range plain {
			p.Subscriptions = append(p.Subscriptions, packet.Subscription{
				Filter: filter, QoS: qos, NoLocal: rest.has("no_local"), RetainAsPublished: rest.has("as_published"), RetainHandling: uint8(rest.number("retain_handling")),
			})
		}
		return p.Append(nil, v)
	case "UNSUBSCRIBE":
		return (&packet.Unsubscribe{ID: id, Filters: plain}).Append(nil, v)
	case "SUBACK":
		return (&packet.Suback{ID: id, Codes: codes}).Append(nil, v)
	case "UNSUBACK":
		return (&packet.Unsuback{ID: id, Codes: codes}).Append(nil, v)
	case "DISCONNECT":
		return (&packet.Disconnect{Code: packet.Code(rest.number("code")), Properties: props}).Append(nil, v)
	case "PINGREQ":
		return packet.AppendPingreq(nil)
	case "PINGRESP":
		return packet.AppendPingresp(nil)
	}
	for t := packet.PUBACK; t <= packet.PUBCOMP; t++ {
		if t.String() == kind {
			return (&packet.Ack{Type: t, ID: id, Code: packet.Code(rest.number("code"))}).Append(nil, v)
		}
	}
	panic("unknown packet " + kind)
}

// line builds a description, leaving out what is zero.
type line []string

func (l *line) flag(name string, set bool) {
	if set {
		*l = append(*l, name)
	}
}

func (l *line) number(key string, n int) { l.flag(fmt.Sprintf("%s=%d", key, n), n != 0) }

func (l *line) code(code packet.Code) { l.flag(fmt.Sprintf("code=%#x", byte(code)), code != 0) }

func (l *line) codes(codes []packet.Code) {
	var each []string
	for _, code := range codes {
		each = append(each, strings.TrimPrefix(fmt.Sprintf("%#02x", byte(code)), "0x0"))
	}
	l.flag("codes="+strings.Join(each, ","), len(codes) > 0)
}

func (l *line) text(text []byte) {
	if len(text) > 24 {
		text = fmt.Appendf(nil, "%c*%d", text[0], len(text))
	}
	*l = append(*l, string(text))
}

func (l *line) properties(props packet.Properties) {
	for p := range props.All() {
		name := p.ID.String()
		for known, id := range propertyNames {
			if id == p.ID {
				name = known
			}
		}
		if p.Bytes != nil {
			*l = append(*l, name+"="+string(p.Bytes))
		} else {
			*l = append(*l, fmt.Sprintf("%s=%d", name, p.Uint))
		}
	}
}

func describe(f *probe.Frame) string {
	l := line{f.Type.String()}
	switch f.Type {
	case packet.CONNECT:
		c := &f.Connect
		l = append(l, string(c.ClientID), string(c.Username)+":"+string(c.Password))
		l.flag("clean", c.CleanStart)
		l.flag("will", c.Will != nil)
		l.flag(fmt.Sprint("keep_alive=", c.KeepAlive), c.KeepAlive != 30)
		l.properties(c.Properties.Without(packet.RequestResponseInformation))
	case packet.CONNACK:
		l.flag("present", f.Connack.SessionPresent)
		l.code(f.Connack.Code)
		l.properties(f.Connack.Properties)
	case packet.PUBLISH:
		p := &f.Publish
		l.text(p.Topic)
		l.text(p.Payload)
		l.number("qos", int(p.QoS))
		l.number("id", int(p.ID))
		l.flag("dup", p.Dup)
		l.flag("retain", p.Retain)
		l.properties(p.Properties)
	case packet.SUBSCRIBE:
		for _, sub := range f.Subscribe.Subscriptions {
			l.text(sub.Filter)
			l.number("qos", int(sub.QoS))
			l.flag("no_local", sub.NoLocal)
			l.flag("as_published", sub.RetainAsPublished)
			l.number("retain_handling", int(sub.RetainHandling))
		}
		l.number("id", int(f.Subscribe.ID))
		l.properties(f.Subscribe.Properties)
	case packet.UNSUBSCRIBE:
		for _, filter := range f.Unsubscribe.Filters {
			l.text(filter)
		}
		l.number("id", int(f.Unsubscribe.ID))
	default: // only the fields of the frame's own type are set
		l.number("id", int(f.Ack.ID+f.Suback.ID+f.Unsuback.ID))
		l.code(f.Ack.Code + f.Disconnect.Code)
		l.codes(append(f.Suback.Codes, f.Unsuback.Codes...))
		l.properties(f.Disconnect.Properties)
	}
	return strings.Join(l, " ")
}
