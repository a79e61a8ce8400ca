package work

import (
	"bytes"
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/mqttwall/mqttwall/internal/edge/wire"
	"github.com/mqttwall/mqttwall/rules"
)

const (
	// roomKeptFor is how long a Job that has been given room waits to be given its message.
	roomKeptFor = 250 * time.Millisecond

	// A Job lets others pass for patience times as long as it is expected to take, going by its
	// size and by its connection's last one. After maxPatience it is passed by none that came later.
	patience    = 500
	timePerByte = time.Microsecond
	timePerStep = 100 * time.Nanosecond
	maxPatience = 30 * time.Second
)

// State is how far a Job has come.
type State uint32

// The states.
const (
	Busy         State = iota // it waits or runs, and will call wake
	WantsMessage              // it had no room for a copy at first, and has now: call Supply
	Lapsed                    // Supply did not come in time
	Done
)

// Job is one decision that is made on another goroutine.
type Job struct {
	pool   *Pool
	decide Decide
	due    wire.Instant
	cancel context.CancelFunc

	state    atomic.Uint32
	message  chan rules.Message
	decision rules.Decision
	took     time.Duration
	panicked *wire.PanicError
}

// Start returns at once, and keeps no part of m. lastTook is Took of the connection's last Job.
// wake is called on the Job's goroutine whenever its State has become WantsMessage or Done.
func (p *Pool) Start(decide Decide, m rules.Message, lastTook time.Duration, wake func()) *Job {
	size := len(m.Topic) + len(m.Payload)
	ctx, cancel := context.WithCancel(context.Background())
	j := &Job{
		pool: p, decide: decide, cancel: cancel, message: make(chan rules.Message, 1),
		due: wire.Now().Add(min(patience*(lastTook+time.Duration(size)*timePerByte), maxPatience)),
	}
	room, weight := p.roomFor(size)
	hasRoom := size <= freeCopy || room.TryAcquire(weight)
	if hasRoom {
		j.message <- clone(m)
	}
	go func() {
		if !hasRoom {
			if room.Acquire(ctx, weight) != nil {
				return
			}
			j.state.Store(uint32(WantsMessage))
			wake()
		}
		done := j.run(ctx)
		if size > freeCopy {
			room.Release(weight)
		}
		if done {
			j.state.Store(uint32(Done))
			wake()
		}
	}()
	return j
}

func clone(m rules.Message) rules.Message {
	m.Topic, m.Payload = bytes.Clone(m.Topic), bytes.Clone(m.Payload)
	return m
}

// State may be asked at any time.
func (j *Job) State() State { return State(j.state.Load()) }

// Supply gives the Job the message that it was started for. It reports false if the Job has lapsed.
func (j *Job) Supply(m rules.Message) bool {
	if !j.state.CompareAndSwap(uint32(WantsMessage), uint32(Busy)) {
		return false
	}
	j.message <- clone(m)
	return true
}

// Cancel drops the Job if it is still waiting. One that runs ends its turn, and may yet call wake.
func (j *Job) Cancel() { j.cancel() }

// Result is for a Job that is Done. If deciding panicked, so does Result, on the goroutine of the
// connection that is to blame.
func (j *Job) Result() (d rules.Decision, took time.Duration) {
	if j.panicked != nil {
		panic(j.panicked.Value + "\n" + string(j.panicked.Stack))
	}
	return j.decision, j.took
}

func (j *Job) run(ctx context.Context) (done bool) {
	m, supplied := j.awaitMessage(ctx)
	quick := rules.Allowance{Steps: quickSteps}
	if !supplied {
		return false
	}
	j.pool.jobs.Add(1)
	taken := j.takeTurn(ctx, &j.pool.quick, m, &quick)
	j.pool.jobs.Add(-1)
	if !taken {
		return false
	}
	if quick.Exceeded() {
		return j.takeTurn(ctx, &j.pool.slow, m, nil)
	}
	// On a busy machine the clock would blame a cheap Job for the time that it was set aside.
	j.took = time.Duration(quickSteps-quick.Steps) * timePerStep
	return true
}

func (j *Job) awaitMessage(ctx context.Context) (m rules.Message, supplied bool) {
	if len(j.message) == 0 {
		select {
		case m = <-j.message:
			return m, true
		case <-ctx.Done():
		case <-time.After(roomKeptFor):
		}
		if j.state.CompareAndSwap(uint32(WantsMessage), uint32(Lapsed)) {
			return m, false
		}
	}
	return <-j.message, true
}

func (j *Job) takeTurn(ctx context.Context, l *lane, m rules.Message, a *rules.Allowance) (taken bool) {
	if !l.enter(ctx, j.due) {
		return false
	}
	defer l.leave()
	start := time.Now()
	j.decideContained(m, a)
	j.took = time.Since(start)
	// The next Job would inherit this one's time slice, ahead of a loop that waits for a processor.
	if j.took > 100*time.Microsecond {
		runtime.Gosched()
	}
	return true
}

func (j *Job) decideContained(m rules.Message, a *rules.Allowance) {
	defer func() { j.panicked = wire.Recovered(recover()) }()
	j.decision = j.decide(m, a)
}
