package audit

import (
	"bytes"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
)

// The most bytes that a record keeps of what a peer chose.
const (
	maxText     = 256
	maxDetail   = 1024
	maxEvidence = 256
	maxSerial   = 64 // RFC 5280 allows 40 digits
	ellipsis    = "…"
)

func (r *Record) bound() {
	r.ClientID = logging.Clip(logging.BeforeNextField(r.ClientID), maxText)
	r.Username = logging.Clip(logging.BeforeNextField(r.Username), maxText)
	r.Topic = logging.Clip(r.Topic, maxText)
	r.CertSubject = logging.Clip(r.CertSubject, maxText)
	r.CertIssuer = logging.Clip(r.CertIssuer, maxText)
	r.CertSerial = logging.Clip(r.CertSerial, maxSerial)
	r.Detail = logging.Clip(r.Detail, maxDetail)
	r.Evidence = r.Evidence[:min(len(r.Evidence), maxEvidence)]
	r.Count = max(r.Count, 1)
}

// Verbatim reports whether a client id, user name or topic read from the log is surely
// what the client sent: neither cut short, nor with an invalid byte replaced.
func Verbatim(text string) bool {
	return !strings.HasSuffix(text, ellipsis) && !strings.ContainsRune(text, utf8.RuneError)
}

// Line is a line of the log as encoding/json reads it back.
type Line struct {
	Time     time.Time `json:"time"`
	Node     string    `json:"node"`
	Event    Event     `json:"event"`
	Check    string    `json:"check"`
	Rule     string    `json:"rule"`
	Spec     string    `json:"spec"`
	Action   string    `json:"action"`
	WouldBe  string    `json:"would_be"`
	From     string    `json:"from"`
	ClientID string    `json:"client_id"`
	Username string    `json:"username"`
	Remote   string    `json:"remote"`
	Listener string    `json:"listener"`
	Upstream string    `json:"upstream"`
	Version  string    `json:"version"`
	Path     string    `json:"path"`
	By       string    `json:"by"`
	Packet   string    `json:"packet"`
	Topic    string    `json:"topic"`
	Offset   int       `json:"offset"`
	Evidence string    `json:"evidence"`
	Detail   string    `json:"detail"`
	Count    uint64    `json:"count"`
	LastTime time.Time `json:"last_time"` // zero unless it differs from Time
	Folded   string    `json:"folded"`

	CertSubject     string `json:"cert_subject"`
	CertIssuer      string `json:"cert_issuer"`
	CertSerial      string `json:"cert_serial"`
	CertFingerprint string `json:"cert_fingerprint"`
}

// NamesClient reports whether the line has kept its client id and user name, be they empty.
func (l *Line) NamesClient() bool { return l.Folded == "" || l.Folded == foldNames[foldDetail] }

// lineList keeps each write as one line.
type lineList [][]byte

func (l *lineList) Write(line []byte) (int, error) {
	*l = append(*l, bytes.Clone(line))
	return len(line), nil
}

func encode(node string, entries []entry) [][]byte {
	var lines lineList
	encoder := zerolog.New(logging.Escaping(&lines))
	for i := range entries {
		entries[i].writeTo(encoder.Log(), node)
	}
	return lines
}

func (e *entry) writeTo(line *zerolog.Event, node string) {
	text := func(name, value string) {
		if value != "" {
			line.Str(name, value)
		}
	}
	first, last := e.first.UTC().Format(logging.TimeFormat), e.last.UTC().Format(logging.TimeFormat)
	text("time", first)
	text("node", node)
	text("event", string(e.Event))
	text("check", e.Check)
	text("rule", e.Rule)
	text("spec", e.Spec)
	text("action", e.Action)
	text("would_be", e.WouldBe)
	text("from", e.From)
	text("client_id", e.ClientID)
	text("username", e.Username)
	if e.Remote.IsValid() {
		text("remote", e.Remote.String())
	}
	text("listener", e.Listener)
	text("upstream", e.Upstream)
	text("version", e.Version)
	text("path", e.Path)
	text("cert_subject", e.CertSubject)
	text("cert_issuer", e.CertIssuer)
	text("cert_serial", e.CertSerial)
	text("cert_fingerprint", e.CertFingerprint)
	text("by", e.By)
	text("packet", e.Packet)
	text("topic", e.Topic)
	if e.Event == Violation && e.fold == foldNothing {
		line.Int("offset", e.Offset)
	}
	if len(e.Evidence) > 0 {
		line.Hex("evidence", e.Evidence)
	}
	text("detail", e.Detail)
	line.Uint64("count", e.Count)
	if last != first {
		text("last_time", last)
	}
	text("folded", foldNames[e.fold])
	line.Send()
}
