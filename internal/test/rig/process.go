package rig

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait for the next step. It is long because a loaded machine is no fault.
const Patience = 30 * time.Second

// Poll reports whether condition became true before ctx ended or Patience ran out.
func Poll(ctx context.Context, condition func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 25*time.Millisecond) {
		select {
		case <-ctx.Done():
			return condition()
		case <-time.After(pause):
		}
	}
	return true
}

// Process is a child program that can be started again and again. On Linux it
// dies with this process.
type Process struct {
	Command []string
	Env     []string // added to this process's environment
	Dir     string
	LogPath string   // takes both output streams, of all runs
	Listens []string // Start waits for a listener on each ip:port

	mu   sync.Mutex
	last *run
}

type run struct {
	process *os.Process
	done    chan struct{}
	err     error // set before done is closed
}

// Name returns the program's file name.
func (p *Process) Name() string { return filepath.Base(p.Command[0]) }

// Start runs the program and waits until it listens.
func (p *Process) Start() error {
	if p.Running() {
		return fmt.Errorf("%s is already running", p.Name())
	}
	if err := p.spawn(); err != nil {
		return fmt.Errorf("start %s: %w", p.Name(), err)
	}
	for _, text := range p.Listens {
		addr, err := netip.ParseAddrPort(text)
		if err != nil {
			return fmt.Errorf("address of %s: %w", p.Name(), err)
		}
		settled := Poll(context.Background(), func() bool { return !p.Running() || isListening(addr) })
		if !p.Running() {
			return errors.Join(fmt.Errorf("%s ended before it listened on %s", p.Name(), addr), p.Wait())
		}
		if !settled {
			return fmt.Errorf("%s did not listen on %s within %s", p.Name(), addr, Patience)
		}
	}
	return nil
}

func (p *Process) spawn() error {
	log, err := os.OpenFile(p.LogPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.CommandContext(context.Background(), p.Command[0], p.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.Dir, append(os.Environ(), p.Env...), log, log
	cmd.SysProcAttr = dieWithParent()

	current := &run{done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			current.err = cmd.Wait()
			close(current.done)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	current.process = cmd.Process
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = current
	return nil
}

func (p *Process) lastRun() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

// Running reports whether the program has been started and has not ended.
func (p *Process) Running() bool {
	last := p.lastRun()
	if last == nil {
		return false
	}
	select {
	case <-last.done:
		return false
	default:
		return true
	}
}

// PID returns the id of the latest run, or 0 before the first.
func (p *Process) PID() int {
	if last := p.lastRun(); last != nil {
		return last.process.Pid
	}
	return 0
}

// Signal sends a signal to the running program. On Linux, it returns from SIGSTOP only once that has taken effect.
func (p *Process) Signal(signal os.Signal) error {
	if !p.Running() {
		return fmt.Errorf("%s is not running", p.Name())
	}
	process := p.lastRun().process
	if err := process.Signal(signal); err != nil {
		return err
	}
	return awaitEffect(process.Pid, signal)
}

// Wait waits for the program to end, and returns an error unless it exited with 0.
func (p *Process) Wait() error {
	last := p.lastRun()
	if last == nil {
		return nil
	}
	select {
	case <-last.done:
		return last.err
	case <-time.After(Patience):
		return fmt.Errorf("%s did not end within %s", p.Name(), Patience)
	}
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return p.Wait()
}

// Kill ends the program at once, if it runs, and waits.
func (p *Process) Kill() {
	if p.Signal(os.Kill) == nil {
		_ = p.Wait()
	}
}

// Log returns all that the program has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.LogPath) // No file means no output yet.
	return string(text)
}
