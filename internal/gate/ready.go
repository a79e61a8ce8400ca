package gate

import (
	"hash/maphash"
	"time"

	"github.com/mqttwall/mqttwall/internal/gate/work"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// A payload test may take a second, which a socket loop does not have. So whoever serves a
// connection asks a Ready method first. True means that the May method, called next, has nothing
// slow to do. False means that wake will be called, on another goroutine and with no lock held;
// then ask again. Asking audits nothing, counts nothing, keeps none of the caller's bytes, and may
// be repeated. A nil wake says that the caller cannot wait, and is always answered with true.

// ReadyForFrame prepares MayPublish or MayReceive for the first frame of data, before Next. It
// tests nothing but a whole PUBLISH, and nothing on a link. It also has any connection give way to
// the others when its frames have caused far more work than their size.
func (p *Peer) ReadyForFrame(from validate.Direction, data []byte, wake func()) bool {
	if p.extraWork >= maxExtraWork && wake != nil {
		p.extraWork = 0
		go wake()
		return false
	}
	if len(data) == 0 || packet.Type(data[0]>>4) != packet.PUBLISH || p.link {
		return true
	}
	q := publishing
	if from == validate.FromBroker {
		q = receiving
	}
	if !p.testsPayloads(q) {
		return true
	}
	publish, whole := p.Protocol.PeekPublish(from, data)
	return !whole || p.ready(q, rules.Message{Topic: publish.Topic, QoS: publish.QoS, Retain: publish.Retain, Payload: publish.Payload}, wake)
}

// The size of a read bounds the work on it, but for two things: a frame of 8 bytes can stand for a
// topic of 64 KiB by its alias, and one of 5 bytes can earn an audit record. Such extra work is
// counted in bytes of a topic, and maxExtraWork takes about a millisecond.
const (
	maxExtraWork = 256 << 10
	recordWork   = 1 << 10
)

func (p *Peer) addExtraWork(n int) {
	p.extraWork = int32(min(int(p.extraWork)+n, maxExtraWork))
}

// ReadyToReceive prepares MayReceive.
func (p *Peer) ReadyToReceive(m rules.Message, wake func()) bool { return p.ready(receiving, m, wake) }

// ReadyToLeave prepares MayLeave. The Peer that passed MayConnect is ready until the next reload.
func (p *Peer) ReadyToLeave(will rules.Message, wake func()) bool {
	return p.ready(leaving, will, wake)
}

// StopWaiting drops the tests that still wait for their turn. Call it when the connection ends.
// One that is running may yet call its wake.
func (p *Peer) StopWaiting() {
	if p.prepared != nil {
		for q := range p.prepared.answers {
			if a := &p.prepared.answers[q]; a.job != nil {
				a.forget()
			}
		}
	}
}

// question is what the rules are asked about a message. A Peer prepares one of each at a time.
type question uint8

const (
	publishing question = iota
	receiving
	leaving
	questions
)

func (q question) of(b *rules.Binding) work.Decide {
	if q == receiving {
		return b.ReceiveWithin
	}
	return b.PublishWithin
}

// prepared exists only for a Peer under a policy with payload tests.
type prepared struct {
	answers  [questions]answer
	lastTook time.Duration
	trial    rules.Allowance // here, so that it is not allocated for each message
}

// answer is a decision that has been made ahead, or is being made.
type answer struct {
	subject  subject
	job      *work.Job // nil once decision is set
	decision rules.Decision
}

// subject tells whether an answer is to this message under these rules, without keeping the message.
type subject struct {
	binding        *rules.Binding
	topic, payload uint64 // keyed hashes
	size           int
	qos            packet.QoS
	retain         bool
}

var subjectSeed = maphash.MakeSeed()

func subjectOf(b *rules.Binding, m rules.Message) subject {
	return subject{b, maphash.Bytes(subjectSeed, m.Topic), maphash.Bytes(subjectSeed, m.Payload), len(m.Payload), m.QoS, m.Retain}
}

func (a *answer) forget() {
	if a.job != nil {
		a.job.Cancel()
	}
	*a = answer{}
}

// forgetDecided frees the old rules after a reload. A Job goes on, since its wake is awaited.
func (p *prepared) forgetDecided() {
	for q := 0; p != nil && q < len(p.answers); q++ {
		if p.answers[q].job == nil {
			p.answers[q] = answer{}
		}
	}
}

// trivialSteps are no more work than to parse the frame, and so may be done twice.
const trivialSteps = 12

func (p *Peer) testsPayloads(q question) bool {
	p.refresh()
	if q == receiving {
		return p.settings.Policy.TestsPayloads(rules.Receive)
	}
	return p.settings.Policy.TestsPayloads(rules.Publish)
}

func (p *Peer) ready(q question, m rules.Message, wake func()) bool {
	if wake == nil || !p.testsPayloads(q) || p.isTrivial(q, m) {
		return true
	}
	a := &p.prepared.answers[q]
	if a.job != nil && a.job.State() == work.Busy {
		return false
	}
	asked := subjectOf(p.binding, m)
	switch {
	case a.subject != asked:
	case a.job == nil:
		return true
	case a.job.State() == work.Done:
		job := a.job
		a.forget()
		a.decision, p.prepared.lastTook = job.Result()
		a.subject = asked
		return true
	case a.job.Supply(m):
		return false
	}
	a.forget()
	decide := q.of(p.binding)
	d, decided := p.gate.work.Try(decide, m)
	if a.subject, a.decision = asked, d; decided {
		p.prepared.lastTook /= 2
	} else {
		a.job = p.gate.work.Start(decide, m, p.prepared.lastTook, wake)
	}
	return decided
}

func (p *Peer) isTrivial(q question, m rules.Message) bool {
	if p.prepared == nil {
		p.prepared = new(prepared)
	}
	p.prepared.trial.Steps = trivialSteps
	if q == receiving {
		p.binding.ReceiveWithin(m, &p.prepared.trial)
	} else {
		p.binding.PublishWithin(m, &p.prepared.trial)
	}
	return !p.prepared.trial.Exceeded()
}

// decide takes the answer that was prepared, or else asks the rules, however long that takes. It
// passes pointers, since every relayed message comes through here.
func (p *Peer) decide(q question, m *rules.Message, d *rules.Decision) {
	p.refresh()
	switch {
	case p.prepared != nil && p.prepared.answers[q].isFor(p.binding, m):
		*d = p.prepared.answers[q].decision
	case q == receiving:
		*d = p.binding.ReceiveWithin(*m, nil)
	default:
		*d = p.binding.PublishWithin(*m, nil)
	}
	p.observed = d.Observed != ""
}

func (a *answer) isFor(b *rules.Binding, m *rules.Message) bool {
	return a.job == nil && a.subject.size == len(m.Payload) && a.subject == subjectOf(b, *m)
}

// awaitWill has the will of a CONNECT take its turn like any other message. It blocks.
func (p *Peer) awaitWill(will rules.Message) {
	woken := make(chan struct{}, 2) // a Job wakes twice at most
	for !p.ReadyToLeave(will, func() { woken <- struct{}{} }) {
		<-woken
	}
}
