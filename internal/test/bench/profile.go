package bench

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// startProfile starts the profiler that was asked for, if any, on mqttwall.
func (t *trial) startProfile() (stop func() error, err error) {
	name := strings.ReplaceAll(t.label, ",", "")
	switch {
	case t.side.proxy != mqttwall:
	case t.PerfDir != "":
		return t.startPerf(filepath.Join(t.PerfDir, name+".perf"))
	case t.PprofDir != "":
		return t.startPprof(filepath.Join(t.PprofDir, name))
	}
	return func() error { return nil }, nil
}

// startPerf sees the kernel too, where most of a proxy's time goes.
func (t *trial) startPerf(path string) (stop func() error, err error) {
	_ = os.Remove(path) // its coming back shows that perf has started
	perf := &rig.Process{
		Command: []string{"perf", "record", "-g", "-F", "1999", "-o", path, "-p", strconv.Itoa(t.proxy.PID())},
		LogPath: filepath.Join(t.dir, "perf.log"),
	}
	t.atEnd(perf.Kill)
	return func() error {
		err := perf.Signal(os.Interrupt)
		_ = perf.Wait() // it passes the signal on as its status
		return err
	}, cmp.Or(perf.Start(), t.awaitFile(path))
}

// startPprof needs a binary built with the tag "profile", which writes into its working directory.
func (t *trial) startPprof(prefix string) (stop func() error, err error) {
	cpu, heap := filepath.Join(t.dir, "cpu.prof"), filepath.Join(t.dir, "heap.prof")
	return func() error {
		return cmp.Or(t.proxy.Signal(profileSignal), t.awaitFile(heap), move(cpu, prefix+".cpu.prof"), move(heap, prefix+".heap.prof"))
	}, cmp.Or(t.proxy.Signal(profileSignal), t.awaitFile(cpu))
}

func (t *trial) awaitFile(path string) error {
	if !rig.Poll(t.ctx, func() bool { _, err := os.Stat(path); return err == nil }) {
		return fmt.Errorf("the profiler did not write %s", path)
	}
	return nil
}

// move works across file systems.
func move(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return cmp.Or(os.WriteFile(to, data, 0o600), os.Remove(from))
}
