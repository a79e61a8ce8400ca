package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mqttwall/mqttwall/internal/gate/auth/verdict"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// The causes in the audit log.
const (
	RefusedRule     = "auth.refused"
	UnavailableRule = "auth.unavailable"
	RemovedRule     = "auth.removed"
	UnverifiedRule  = "auth.unverified"
	newNameRule     = "auth.new_name"
)

// Result is what some methods together make of a client.
type Result struct {
	// Method is the one that accepts the client, if any does.
	Method Method
	verdict.Identity
	// Unavailable says that none accepts it, and that at least one cannot tell.
	Unavailable bool

	reasons []string
}

// Why returns a sentence with each method's reason for not accepting the client.
func (r *Result) Why() string {
	return "No login method accepts the client (" + strings.Join(r.reasons, "; ") + ")."
}

// Judgement is what becomes of a login.
type Judgement struct {
	// Enforced is the result of the methods that are enforced, and Admitted says that the client may go on.
	Enforced Result
	Admitted bool
	// Observed is the result if those in observe were enforced too. It is nil if it could not differ.
	Observed *Result
}

// Login returns what is to be remembered of an admitted client with this user name, or nil.
func (j *Judgement) Login(username string) *rules.Login {
	if e := &j.Enforced; e.Method != "" {
		return &rules.Login{Method: string(e.Method), Name: e.Username, Claims: e.Claims}
	}
	// Once the method is enforced, this connection may stay only if it would have been the same.
	if o := j.Observed; o != nil && o.Method != "" && o.Username == username && len(o.Claims) == 0 {
		return &rules.Login{Method: string(o.Method), Name: username, Observed: true}
	}
	return nil
}

// Observation returns an audit record, if enforcing all methods would have changed the outcome for
// a client with this user name.
func (j *Judgement) Observation(username string) (r audit.Record, differs bool) {
	r = audit.Record{Event: audit.Denied, Rule: RefusedRule, Action: "log", From: audit.FromClient, Packet: packet.CONNECT.String()}
	switch o := j.Observed; {
	case o != nil && j.Admitted && o.Method != "" && o.Username != username:
		r.Rule, r.Detail = newNameRule, fmt.Sprintf("If enforced, the method %s would name the client %q, which cannot resume a session of its present name.", o.Method, o.Username)
	case o == nil || j.Admitted == (o.Method != ""):
		return r, false
	case o.Method != "":
		r.WouldBe, r.Detail = "allow", fmt.Sprintf("If enforced, the method %s would accept the client.", o.Method)
	default:
		if r.WouldBe, r.Detail = "deny", o.Why(); o.Unavailable {
			r.Rule = UnavailableRule
		}
	}
	return r, true
}

// Judge lets a client in if any enforced method of its listener accepts it, or if there is none.
// It may hash and wait, so it must not be called on a socket loop.
func (m *Methods) Judge(ctx context.Context, a *verdict.Attempt) (j Judgement) {
	if !m.knows(a.Client.Listener) && m.Enforces(a.Client.Listener) {
		return Judgement{Enforced: Result{Unavailable: true, reasons: []string{"a reload has just changed its listener"}}}
	}
	accepts := m.Listeners[a.Client.Listener]
	m.try(ctx, a, &j.Enforced, false)
	if j.Enforced.Method == "" && accepts.Anonymous && len(a.Username)+len(a.Password) == 0 && !a.Unreadable {
		j.Enforced = Result{Method: Anonymous}
	}
	j.Admitted = j.Enforced.Method != "" || !m.Enforces(a.Client.Listener)
	if j.Enforced.Method == "" && slices.ContainsFunc(accepts.Methods, func(method Method) bool { return m.Observed[method] }) {
		j.Observed = &Result{Unavailable: j.Enforced.Unavailable, reasons: slices.Clone(j.Enforced.reasons)}
		ctx, cancel := context.WithTimeout(ctx, observingTime(ctx))
		defer cancel()
		m.try(ctx, a, j.Observed, true)
	}
	return j
}

// observingTime leaves a client nearly all of its time for the login that counts.
func observingTime(ctx context.Context) time.Duration {
	if deadline, limited := ctx.Deadline(); limited {
		return min(time.Second, time.Until(deadline)/4)
	}
	return time.Second
}

func (m *Methods) try(ctx context.Context, a *verdict.Attempt, r *Result, observed bool) {
	for _, method := range order {
		if m.Observed[method] != observed || !slices.Contains(m.Listeners[a.Client.Listener].Methods, method) {
			continue
		}
		identity, err := m.check(ctx, method, a)
		if err == nil {
			*r = Result{Method: method, Identity: identity}
			return
		}
		r.Unavailable = r.Unavailable || errors.Is(err, verdict.ErrUnavailable)
		r.reasons = append(r.reasons, fmt.Sprintf("%s: %s", method, strings.ReplaceAll(err.Error(), "\n", ", ")))
	}
}

var (
	errUnreadable = errors.New("the CONNECT cannot be read for sure")
	errBadName    = errors.New("the user name that it gives is too long for MQTT, or holds a control character")
)

func (m *Methods) check(ctx context.Context, method Method, a *verdict.Attempt) (verdict.Identity, error) {
	if a.Unreadable {
		return verdict.Identity{}, errUnreadable
	}
	identity, err := m.checks[method](ctx, a)
	// A new name goes into the CONNECT for the broker, behind the validator's back.
	const maxName = 1<<16 - 1
	if name := identity.Username; err == nil && name != a.Client.Username &&
		(len(name) > maxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl)) {
		err = errBadName
	}
	return identity, err
}
