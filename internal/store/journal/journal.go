// Package journal is the store.History of a single node: a folder with a text file for each bucket.
// It stands beside the embedded store and not in it, so that it never delays a commit, and so that
// it needs no new format of that store.
//
// A line is a client id in Go's quotes, a tab, and the event.
package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/mqttwall/mqttwall/internal/durable"
	"github.com/mqttwall/mqttwall/internal/store"
)

// Journal implements store.History. It has one file open at a time.
type Journal struct {
	dir string
	mu  sync.Mutex
}

var _ store.History = (*Journal)(nil)

// In returns the Journal in a folder, which the first entry creates.
func In(dir string) *Journal { return &Journal{dir: dir} }

func (j *Journal) path(bucket int) string {
	return filepath.Join(j.dir, fmt.Sprintf("%02d.txt", bucket))
}

// appendLine puts the line feed in front, so that a line that a crash has cut short spoils no other.
func appendLine(text []byte, e *store.HistoryEntry) []byte {
	text = strconv.AppendQuote(append(text, '\n'), e.ClientID)
	return append(append(text, '\t'), e.Event...)
}

// Append implements store.History. It writes once for each run of entries with the same bucket.
func (j *Journal) Append(_ context.Context, entries []store.HistoryEntry) (stored int, err error) {
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return 0, err
	}
	var text []byte
	for i := range entries {
		text = appendLine(text, &entries[i])
		if next := i + 1; next == len(entries) || entries[next].Bucket != entries[i].Bucket {
			if err := j.appendTo(entries[i].Bucket, text); err != nil {
				return stored, err
			}
			stored, text = next, text[:0]
		}
	}
	return stored, nil
}

func (j *Journal) appendTo(bucket int, text []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	file, err := os.OpenFile(j.path(bucket), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

// scan visits the lines of a bucket. The caller holds mu.
func (j *Journal) scan(bucket int, visit func(quotedID, event []byte)) error {
	text, err := os.ReadFile(j.path(bucket))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for line := range bytes.SplitSeq(text, []byte{'\n'}) {
		if quotedID, event, whole := bytes.Cut(line, []byte{'\t'}); whole {
			visit(quotedID, event)
		}
	}
	return err
}

// Events implements store.History.
func (j *Journal) Events(_ context.Context, bucket int, clientID string) (events [][]byte, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	wanted := strconv.Quote(clientID)
	err = j.scan(bucket, func(quotedID, event []byte) {
		if string(quotedID) == wanted {
			events = append(events, bytes.Clone(event))
		}
	})
	return events, err
}

// ClientIDs implements store.History.
func (j *Journal) ClientIDs(_ context.Context, bucket int) ([]string, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	found := map[string]string{}
	err := j.scan(bucket, func(quotedID, _ []byte) {
		if _, known := found[string(quotedID)]; known {
			return
		}
		if clientID, err := strconv.Unquote(string(quotedID)); err == nil {
			found[string(quotedID)] = clientID
		}
	})
	return slices.Collect(maps.Values(found)), err
}

// Prune implements store.History.
func (j *Journal) Prune(_ context.Context, bucket int, choose func([]store.HistoryEntry) []bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	var entries []store.HistoryEntry
	err := j.scan(bucket, func(quotedID, event []byte) {
		clientID, _ := strconv.Unquote(string(quotedID)) // a damaged line is no client's, and goes in its time
		entries = append(entries, store.HistoryEntry{Bucket: bucket, ClientID: clientID, Event: event})
	})
	if err != nil {
		return err
	}
	unwanted := choose(entries)
	if !slices.Contains(unwanted, true) {
		return nil
	}
	var text []byte
	for i := range entries {
		if !unwanted[i] {
			text = appendLine(text, &entries[i])
		}
	}
	return durable.Replace(j.path(bucket), text)
}

// Sizes implements store.History.
func (j *Journal) Sizes(context.Context) (sizes [store.HistoryBuckets]int64, err error) {
	for bucket := range sizes {
		if info, err := os.Stat(j.path(bucket)); err == nil {
			sizes[bucket] = info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return sizes, err
		}
	}
	return sizes, nil
}

// OtherNodes implements store.History.
func (*Journal) OtherNodes(context.Context) ([]string, error) { return nil, nil }
