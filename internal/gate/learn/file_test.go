package learn_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/mqttwall/mqttwall/internal/gate/learn"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func keptIn(t *testing.T, path string, interval time.Duration) (l *learn.Learner, stop func()) {
	l = newLearner()
	stop = l.KeepIn(path, interval, zerolog.Nop())
	t.Cleanup(stop)
	return l, stop
}

func storedMeters(t *testing.T) (path string, stored learn.Summary) {
	path = filepath.Join(t.TempDir(), "learned")
	l, stop := keptIn(t, path, time.Hour)
	for _, v := range append(fleetOf(20, reportsPower), visit{Client: user("\xff*", "u"), receive: seeded().junk(300, 0)}) {
		v.teach(l)
	}
	stop()
	return path, summaryOf(t, l)
}

func TestTheSummarySurvivesAStop(t *testing.T) {
	path, stored := storedMeters(t)
	if l, _ := keptIn(t, path, time.Hour); !reflect.DeepEqual(summaryOf(t, l), stored) {
		t.Errorf("stored %+v\nloaded %+v", stored, summaryOf(t, l))
	}
}

func TestTheSummaryIsSavedWhileTheNodeRuns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "learned")
	l, _ := keptIn(t, path, time.Millisecond)
	v := reportsPower(1)
	v.teach(l)
	testbed.Eventually(t, "the topic in the file", func() bool {
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		defer file.Close()
		stored, err := learn.Read(file)
		return err == nil && len(stored.Clients) == 1 && len(stored.Clients[0].Publish) == 1
	})
}

func TestADamagedFileKeepsWhatCanBeReadAndSaysSo(t *testing.T) {
	path, _ := storedMeters(t)
	testbed.Must(t, os.Truncate(path, 2000))
	l, _ := keptIn(t, path, time.Hour)
	o := propose(t, false, l)
	o.allows(reportsPower(1))
	o.mustSay("found its file damaged")
}

func TestAFileThatCannotBeWrittenIsReported(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	l, stop := keptIn(t, filepath.Join(dir, "learned"), time.Hour)
	testbed.Must(t, os.WriteFile(dir, nil, 0o600))
	v := reportsPower(1)
	v.teach(l)
	stop()
	propose(t, false, l).mustSay("cannot save its summary")
}

func TestResetForgetsInMemoryAndOnDisk(t *testing.T) {
	path, _ := storedMeters(t)
	l, _ := keptIn(t, path, time.Hour)
	v := reportsPower(1)
	conn := v.teach(l)
	testbed.Must(t, l.Reset())
	if _, err := os.Stat(path); err == nil {
		t.Error("the file is still there")
	}
	conn.Published([]byte("later"))
	o := propose(t, false, l)
	o.allows(publishes(meter(1), "later"))
	o.refuses(v, reportsPower(2))
}

func TestConnectionsLearnWhileTheSummaryIsSavedAndReset(t *testing.T) {
	l, _ := keptIn(t, filepath.Join(t.TempDir(), "learned"), time.Millisecond)
	visits := fleetOf(8, func(i int) visit {
		return publishes(meter(i%4), dice{rand.New(rand.NewPCG(uint64(i), 0))}.junk(200, 0)...)
	})
	teachAll := func(meanwhile func()) {
		var clients sync.WaitGroup
		for i := range visits {
			clients.Go(func() { visits[i].teach(l) })
		}
		meanwhile()
		clients.Wait()
	}
	teachAll(func() { testbed.Must(t, l.Reset()) })
	teachAll(func() { summaryOf(t, l) })
	propose(t, false, l).allows(visits...)
}

// FuzzStoredSummary requires that whatever a file holds leads to rules that a config takes, to none, or to an error.
func FuzzStoredSummary(f *testing.F) {
	l := newLearner()
	for _, v := range append(fleetOf(3, reportsPower), subscribes(user("app", "ops"), "site/+/power")) {
		v.teach(l)
	}
	var sound bytes.Buffer
	testbed.Must(f, l.Write(&sound))
	f.Add(sound.Bytes())
	f.Fuzz(func(t *testing.T, text []byte) {
		l, _ := keptIn(t, testbed.WriteFile(t, t.TempDir(), "learned", string(text)), time.Hour)
		summary := summaryOf(t, l)
		if _, err := learn.Propose([]learn.Summary{summary}, false); err == nil && len(summary.Clients) > 0 {
			propose(t, false, l)
		}
	})
}
