package wire

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// poller spreads sockets over its loops.
type poller struct {
	prompt, lulled []*loop
	next           atomic.Uint32
}

// maxLulledLoops is enough to feed the one committer. Each loop takes two of the reserved files.
const maxLulledLoops = 4

// newPoller leaves half of the processors to handshakes and the store. A loop waits in a system
// call, and the runtime keeps taking processors away from such calls when it has none idle.
func newPoller(lull *Lull) (p *poller, err error) {
	p, loops := &poller{}, max(1, runtime.GOMAXPROCS(0)/2)
	if p.prompt, err = startLoops(loops, nil); err == nil {
		p.lulled, err = startLoops(min(loops, maxLulledLoops), lull)
	}
	if err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

// startLoops returns those that it has started with an error too.
func startLoops(n int, lull *Lull) (loops []*loop, _ error) {
	for range n {
		l, err := newLoop(lull)
		if err != nil {
			return loops, err
		}
		loops = append(loops, l)
		go l.run()
	}
	return loops, nil
}

func (p *poller) pick(at placement) *loop {
	if at.beside != nil {
		if s, ok := at.beside.transport.(*socket); ok {
			return s.loop
		}
	}
	loops := p.prompt
	if at.lulled {
		loops = p.lulled
	}
	return loops[p.next.Add(1)%uint32(len(loops))] //nolint:gosec // a few loops
}

func (p *poller) stop() {
	if p == nil {
		return
	}
	for _, l := range slices.Concat(p.prompt, p.lulled) {
		l.stop()
	}
}

// loop is one level-triggered epoll set and the goroutine that serves it. All of its sockets read
// into the same buffers.
type loop struct {
	epoll, wakeup int
	finished      chan struct{}
	raw, plain    []byte
	lull          *Lull // nil for a prompt loop
	// behind says that this turn has found so much that gathering more would save nothing.
	behind bool

	mu       sync.Mutex
	sockets  map[int32]*socket
	due      []*socket
	asleep   bool
	stopping bool
}

func newLoop(lull *Lull) (*loop, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	wakeup, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("eventfd", err), unix.Close(epoll))
	}
	err = unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, wakeup, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: wakeupKey})
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("epoll_ctl", err), unix.Close(epoll), unix.Close(wakeup))
	}
	return &loop{
		epoll: epoll, wakeup: wakeup, finished: make(chan struct{}), lull: lull,
		raw: make([]byte, maxRead), sockets: map[int32]*socket{},
	}, nil
}

// A loop yields every yieldEvery. The runtime takes a goroutine that has not done so for 10 ms for a
// hog, even if it sleeps in a system call. Its monitor then polls every 20 µs, which costs a tenth of the CPU.
const yieldEvery = 5 * time.Millisecond

// wakeupKey marks the eventfd's events; sockets are marked with their descriptors.
const wakeupKey = -1

func (l *loop) run() {
	defer close(l.finished)
	events := make([]unix.EpollEvent, 256)
	ready := make([]*socket, len(events))
	var due []*socket
	var yieldDue Instant
	lullTimer := time.NewTimer(maxLull)
	for {
		if Now() > yieldDue {
			runtime.Gosched()
			yieldDue = Now().Add(yieldEvery) // from here, or a long wait would have every turn yield
		}
		timeout, stopping := l.prepareToWait()
		if stopping {
			return
		}
		n, err := unix.EpollWait(l.epoll, events, timeout)
		if err != nil { // with a valid set and buffer, only EINTR
			n = 0
		}
		due = l.awake(events[:n], ready, due[:0])
		l.behind = n == len(events)
		var lullOver Instant
		if l.lull != nil {
			lullOver = Now().Add(maxLull)
		}
		for i, s := range ready[:n] {
			if s != nil {
				s.handle(events[i].Events)
			} else if events[i].Fd == wakeupKey {
				_, _ = unix.Read(l.wakeup, l.raw[:8]) // only resets the counter
			}
		}
		for _, s := range due {
			s.service()
		}
		clear(ready[:n])
		clear(due)
		if l.lull != nil && !l.behind {
			l.lull.wait(lullTimer, lullOver)
		}
	}
}

func (l *loop) prepareToWait() (timeout int, stopping bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.due) > 0 {
		return 0, false
	}
	l.asleep = true
	return -1, l.stopping
}

// awake finds the sockets of events, and trades spare for the list of those that want service.
func (l *loop) awake(events []unix.EpollEvent, ready, spare []*socket) (due []*socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asleep = false
	for i := range events {
		ready[i] = l.sockets[events[i].Fd]
	}
	due, l.due = l.due, spare
	return due
}

func (l *loop) add(s *socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sockets[s.fd] = s
}

func (l *loop) remove(s *socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sockets, s.fd)
}

func (l *loop) schedule(s *socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.due = append(l.due, s)
	l.wakeLocked()
}

func (l *loop) wakeLocked() {
	if l.asleep {
		l.asleep = false
		var one [8]byte
		binary.NativeEndian.PutUint64(one[:], 1)
		_, _ = unix.Write(l.wakeup, one[:]) // fails only if the counter is full, which wakes too
	}
}

func (l *loop) stop() {
	l.mu.Lock()
	l.stopping = true
	l.wakeLocked()
	l.mu.Unlock()
	<-l.finished
	_ = unix.Close(l.epoll)
	_ = unix.Close(l.wakeup)
}
