package trace

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/observe/timeline"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// These bound a line.
const (
	maxPayload = 1024
	maxText    = 256
	maxListed  = 16
)

// decoder reads the Fields of one frame.
type decoder struct {
	Fields
	payloads bool
}

// decode returns no fields for a frame that does not parse, since a wrong length may have moved a password into any of them.
func decode(e *Event, topic []byte, payloads bool) Fields {
	d := decoder{payloads: payloads}
	if e.Frame == nil || d.read(e, topic) != nil {
		return Fields{}
	}
	return d.Fields
}

func (d *decoder) read(e *Event, topic []byte) (err error) {
	switch t := e.Header.Type; t {
	case packet.CONNECT:
		return d.connect(e)
	case packet.CONNACK:
		var p packet.Connack
		err = p.Parse(e.Frame, e.Version)
		d.SessionPresent, d.Reasons = p.SessionPresent, []string{connackReason(p.Code)}
		d.properties(p.Properties, false)
	case packet.PUBLISH:
		var p packet.Publish
		err = p.Parse(e.Frame, e.Version)
		d.ID, d.Dup = p.ID, p.Dup
		d.message(topic, p.QoS, p.Retain, p.Payload)
		d.properties(p.Properties, d.payloads)
	case packet.PUBACK, packet.PUBREC, packet.PUBREL, packet.PUBCOMP:
		var p packet.Ack
		err = p.Parse(e.Frame, e.Version)
		d.ID = p.ID
		d.remarks(p.Code, p.Properties)
	case packet.SUBSCRIBE, packet.SUBACK, packet.UNSUBSCRIBE, packet.UNSUBACK:
		return d.request(e)
	case packet.DISCONNECT:
		var p packet.Disconnect
		err = p.Parse(e.Frame, e.Version)
		d.remarks(p.Code, p.Properties)
	case packet.AUTH:
		var p packet.Auth
		err = p.Parse(e.Frame, e.Version)
		d.remarks(p.Code, p.Properties)
	case packet.PINGREQ, packet.PINGRESP:
	}
	return err
}

func (d *decoder) connect(e *Event) error {
	var p packet.Connect
	err := p.Parse(e.Frame)
	d.Version, d.HasPassword, d.CleanStart, d.KeepAlive = p.Version.String(), p.HasPassword, p.CleanStart, &p.KeepAlive
	d.HasUsername = p.HasUsername
	if e.Kind == Received {
		// The frame's user name may be a token, which the gate has replaced.
		d.Username = logging.Clip(e.Client.Username, maxText)
	}
	if w := p.Will; w != nil {
		d.message(w.Topic, w.QoS, w.Retain, w.Payload)
	}
	d.properties(p.Properties, false)
	return err
}

func (d *decoder) request(e *Event) (err error) {
	var properties packet.Properties
	switch e.Header.Type {
	case packet.SUBSCRIBE:
		var p packet.Subscribe
		err = p.Parse(e.Frame, e.Version)
		d.ID, properties = p.ID, p.Properties
		for _, s := range listed(d, p.Subscriptions) {
			d.Filters = append(d.Filters, Subscription{timeline.Text(s.Filter), new(s.QoS)})
		}
	case packet.SUBACK:
		var p packet.Suback
		err = p.Parse(e.Frame, e.Version)
		d.ID, properties = p.ID, p.Properties
		for _, code := range listed(d, p.Codes) {
			d.Reasons = append(d.Reasons, grant(code))
		}
	case packet.UNSUBSCRIBE:
		var p packet.Unsubscribe
		err = p.Parse(e.Frame, e.Version)
		d.ID, properties = p.ID, p.Properties
		for _, filter := range listed(d, p.Filters) {
			d.Filters = append(d.Filters, Subscription{Filter: timeline.Text(filter)})
		}
	default:
		var p packet.Unsuback
		err = p.Parse(e.Frame, e.Version)
		d.ID, properties = p.ID, p.Properties
		for _, code := range listed(d, p.Codes) {
			d.Reasons = append(d.Reasons, reason(code))
		}
	}
	d.properties(properties, false)
	return err
}

func reason(code packet.Code) string {
	if code == packet.Success {
		return "success"
	}
	return code.String()
}

// connackReason has the byte as it is on the wire, since a device's log will have that, and the words of 5.0.
func connackReason(code packet.Code) string {
	v5 := packet.ConnackCode(packet.V5, code)
	return strings.Replace(reason(v5), fmt.Sprintf("0x%02X", uint8(v5)), fmt.Sprintf("0x%02X", uint8(code)), 1)
}

func grant(code packet.Code) string {
	if code.Failed() {
		return code.String()
	}
	return fmt.Sprintf("granted QoS %d", uint8(code))
}

func listed[T any](d *decoder, all []T) []T {
	d.Omitted += max(0, len(all)-maxListed)
	return all[:min(len(all), maxListed)]
}

func (d *decoder) message(topic []byte, qos packet.QoS, retain bool, payload []byte) {
	d.Topic, d.QoS, d.Retain, d.PayloadSize = timeline.Text(topic), &qos, retain, new(len(payload))
	if d.payloads {
		d.Payload = bytes.Clone(payload[:min(len(payload), maxPayload)])
	}
}

func (d *decoder) remarks(code packet.Code, properties packet.Properties) {
	if code != packet.Success {
		d.Reasons = []string{code.String()}
	}
	d.properties(properties, false)
}

// properties shows User Properties and Correlation Data only as the content of a message, since
// clients put tokens in those of a CONNECT or a SUBSCRIBE. It never shows Authentication Data.
func (d *decoder) properties(all packet.Properties, content bool) {
	for p := range all.All() {
		if len(d.Properties) == maxListed {
			d.Omitted++
			continue
		}
		shown := Property{Name: p.ID.String()}
		switch isContent := p.ID == packet.UserProperty || p.ID == packet.CorrelationData; {
		case p.ID == packet.AuthenticationData, isContent && !content:
		case p.ID == packet.UserProperty:
			shown.Value = timeline.Text(p.Name) + "=" + timeline.Text(p.Bytes)
		case isContent || p.ID.IsText():
			shown.Value = timeline.Text(p.Bytes)
		default:
			shown.Value = strconv.FormatUint(uint64(p.Uint), 10)
		}
		d.Properties = append(d.Properties, shown)
	}
}
