package bench

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

const (
	cpuToQueue  figure = "CPU to queue a message, µs"
	cpuToDrain  figure = "CPU to drain a message, µs"
	restartTime figure = "from start to ready, ms"
	diskLeft    figure = "tables left after the drain, %"

	mebibyte = 1 << 20
)

// queue fills the queues of absent devices, restarts mqttwall, and lets the devices return.
type queue struct{ sessions, messages int }

func (q queue) run(t *trial) error {
	q.sessions, q.messages = t.scaled(q.sessions), t.scaled(q.messages)
	devices, err := t.startSessions(q.sessions, setup{admin: true})
	if err != nil {
		return err
	}
	if err := t.each(len(devices), func(i int) error { return devices[i].leave() }); err != nil {
		return err
	}
	empty := t.diskUsed()
	if err := q.phase(t, "queued a second", cpuToQueue, q.fill); err != nil {
		return err
	}
	full := t.diskUsed()
	fillPeak, err := memory(t.proxy.PID(), peak)
	if err != nil {
		return err
	}
	if err := q.restarts(t); err != nil {
		return err
	}
	if err := q.phase(t, "drained a second", cpuToDrain, q.drain); err != nil {
		return err
	}
	drainPeak, err := memory(t.proxy.PID(), peak)
	t.record("peak memory while filling, MiB", fillPeak/mebibyte)
	t.record(peakMemory, max(fillPeak, drainPeak)/mebibyte)
	t.recordDisk(empty, full)
	return err
}

func (q queue) phase(t *trial, rate, cpu figure, work func(*trial) error) error {
	t.label += "-" + strings.Fields(string(rate))[0]
	spent, err := t.meter(func() error { return work(t) })
	t.record(rate, float64(q.messages)/spent.wall.Seconds())
	t.record(cpu, micros(spent.cpu)/float64(q.messages))
	return err
}

// fill publishes at the broker, to each session in turn, and never far ahead of mqttwall.
func (q queue) fill(t *trial) error {
	const batch, lead = 5000, 50000
	publisher, err := t.connect(publisherID(0), role{direct: true})
	if err != nil {
		return err
	}
	var stored int64
	behind := func(allowed int64) func() int64 {
		return func() int64 {
			if t.ledger.sent.Load()-stored > allowed {
				stored = t.queued()
			}
			return max(0, t.ledger.sent.Load()-stored-allowed)
		}
	}
	for n := 0; n < q.messages && err == nil; {
		for end := min(n+batch, q.messages); n < end; n++ {
			publisher.add(t.ledger.streams[n%q.sessions], 1)
		}
		err = cmp.Or(publisher.flush(), t.await("stored messages", scrapeInterval, behind(lead)))
	}
	if err != nil {
		return err
	}
	return cmp.Or(t.await("stored messages", scrapeInterval, behind(0)), publisher.leave())
}

// restarts also takes the broker's memory away, so that the drain can only come from the store.
func (q queue) restarts(t *trial) error {
	const rounds = 5
	for round := range rounds {
		if err := t.proxy.Stop(); err != nil {
			return err
		}
		if round == 0 {
			t.broker.Kill()
			if err := t.broker.Start(); err != nil {
				return err
			}
		}
		start := time.Now()
		if err := t.startAgain(); err != nil {
			return err
		}
		t.record(restartTime, millis(time.Since(start)))
		if queued := t.queued(); queued != int64(q.messages) {
			return fmt.Errorf("%d of %d messages are queued after a restart", queued, q.messages)
		}
	}
	return nil
}

func (q queue) drain(t *trial) error {
	_, err := t.resumeSessions(q.sessions)
	return cmp.Or(err, t.settle(), t.await("deletions", scrapeInterval, t.queued))
}

// diskUse is in bytes. Beside its tables, the store has a ballast and write-ahead logs, whose
// sizes are bounded whatever is queued.
type diskUse struct{ all, tables float64 }

// recordDisk gives the store some time to shrink.
func (t *trial) recordDisk(empty, full diskUse) {
	left := func() float64 { return 100 * t.diskUsed().tables / max(full.tables, 1) }
	drained := time.Now()
	for left() > 1 && time.Since(drained) < 3*t.Quiet {
		if !t.sleep(scrapeInterval) {
			return
		}
	}
	t.record("disk when empty, MiB", empty.all/mebibyte)
	t.record("disk when full, MiB", full.all/mebibyte)
	t.record("disk after the drain, MiB", t.diskUsed().all/mebibyte)
	t.record("tables when full, MiB", full.tables/mebibyte)
	t.record(diskLeft, left())
	t.record("waited for that, s", time.Since(drained).Seconds())
}

func (t *trial) diskUsed() (use diskUse) {
	_ = filepath.Walk(filepath.Join(t.dir, dataDir), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return nil //nolint:nilerr // a file may go at any moment
		}
		use.all += float64(allocated(info))
		if filepath.Ext(path) == ".sst" {
			use.tables += float64(allocated(info))
		}
		return nil
	})
	return use
}

// startAgain starts a stopped mqttwall, and returns as soon as it is ready.
func (t *trial) startAgain() error {
	t.proxy.Listens = nil // that wait is too coarse
	if err := t.proxy.Start(); err != nil {
		return err
	}
	return t.await("answer from /readyz", time.Millisecond, func() int64 {
		if _, err := t.get("/readyz"); err != nil {
			return 1
		}
		return 0
	})
}

const scrapeInterval = 100 * time.Millisecond

// queued asks mqttwall how many messages it holds.
func (t *trial) queued() int64 { return t.metric("mqttwall_queued_messages") }

func (t *trial) metric(name string) int64 {
	page, err := t.get("/metrics")
	if err != nil {
		t.fail(err)
	}
	return sumOf(page, name)
}

// sumOf adds up the series of a metric.
func sumOf(page, metric string) (sum int64) {
	for lines := bufio.NewScanner(strings.NewReader(page)); lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, metric+"{") || strings.HasPrefix(line, metric+" ") {
			value, _ := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64) // a wrong sum fails the run
			sum += int64(value)
		}
	}
	return sum
}

func (t *trial) get(path string) (string, error) {
	ctx, cancel := context.WithTimeout(t.ctx, rig.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.adminAddr+path, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s", path, response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
