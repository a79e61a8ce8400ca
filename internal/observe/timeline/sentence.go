package timeline

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/session/notice"
)

// sentence words an event for a person. It quotes what the client chose, so that this cannot pass for its own words.
func (e *Event) sentence() string {
	switch e.Kind {
	case Connected:
		return fmt.Sprintf("Connected from %s%s, %s, with keep-alive %d s and %s.", e.Remote, e.credentials(), e.Path, e.KeepAlive, e.session())
	case Refused:
		return fmt.Sprintf("Refused a CONNECT from %s%s%s (cause: %s). %s", e.Remote, e.credentials(), e.will(), e.Cause, asSentence(e.Detail))
	case Ended:
		return e.ending()
	case LinkConnected:
		return "The session's link to the broker is up."
	case LinkEnded:
		return fmt.Sprintf("%s ended the session's link: %s.", party(e.By), strings.TrimSuffix(e.Detail, "."))
	case Subscribed:
		if e.QoS == nil {
			return fmt.Sprintf("The subscription to %q failed: %s.", e.Topic, e.Detail)
		}
		return fmt.Sprintf("Subscribed to %q at QoS %d.", e.Topic, *e.QoS)
	case Unsubscribed:
		return fmt.Sprintf("Unsubscribed from %q.", e.Topic)
	case Lost:
		return "Events came in too great a number to be recorded."
	}
	return e.finding()
}

func (e *Event) credentials() (text string) {
	if e.Version != "" {
		text += " with MQTT " + e.Version
	}
	if e.Username != "" {
		text += fmt.Sprintf(" as %q", e.Username)
	}
	if e.Subject != "" {
		text += fmt.Sprintf(", certificate %q", e.Subject)
	}
	return text
}

func (e *Event) will() string {
	if e.Topic == "" {
		return ""
	}
	return fmt.Sprintf(", for its will on %q", e.Topic)
}

func (e *Event) session() string {
	if e.CleanStart {
		return "a clean start"
	}
	return "no clean start"
}

func party(by string) string {
	if by == "mqttwall" {
		return by
	}
	return "The " + by
}

func (e *Event) ending() string {
	text := fmt.Sprintf("%s ended the connection from %s", party(e.By), e.Remote)
	if e.Connection == "" {
		text += " before it was accepted"
	}
	switch {
	case e.TimeUnknown:
		return fmt.Sprintf("The connection from %s ended at an unknown time after this, as %s.", e.Remote, e.Detail)
	case e.Detail == "the "+e.By+" closed the connection" && !e.TakenOverBy.IsValid():
		return text + ": it hung up without a DISCONNECT."
	case e.TakenOverBy.IsValid():
		return fmt.Sprintf("%s: a connection from %s took over its client id.", text, e.TakenOverBy)
	case strings.HasPrefix(e.Detail, "DISCONNECT"):
		return text + ": it sent " + e.Detail + "."
	}
	return text + ": " + strings.TrimSuffix(e.Detail, ".") + "."
}

// Finding words an audit record as a timeline does.
func Finding(r *audit.Record) string {
	e := eventOf(r)
	return e.sentence()
}

func (e *Event) finding() string {
	var facts []string
	if e.Packet != "" {
		facts = append(facts, e.Packet+" from the "+cmp.Or(e.From, audit.FromClient))
	}
	if e.Topic != "" {
		facts = append(facts, fmt.Sprintf("topic %q", e.Topic))
	}
	if e.Offset != nil {
		facts = append(facts, fmt.Sprintf("byte %d", *e.Offset))
	}
	if e.Cause != "" {
		facts = append(facts, "cause: "+e.Cause)
	}
	if e.Action != "" && e.Kind != Kind(audit.Admin) {
		facts = append(facts, "action: "+e.Action)
	}
	if e.WouldBe != "" {
		facts = append(facts, "if enforced: "+e.WouldBe)
	}
	if len(facts) == 0 {
		return asSentence(e.Detail)
	}
	return strings.TrimSpace(asSentence(e.Detail) + " (" + strings.Join(facts, "; ") + ")")
}

// asSentence completes a detail that is only a clause.
func asSentence(detail string) string {
	if detail == "" || strings.HasSuffix(detail, ".") {
		return detail
	}
	return notice.Sentence(detail)
}
