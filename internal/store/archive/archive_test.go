package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/seal"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

var sample = []Record{
	{Kind: LastSession, Session: 9, Value: []byte{}},
	{Kind: Session, Session: 3, Name: "device", Value: []byte{}},
	{Kind: Row, Session: 3, Table: store.ToBroker, Key: 1 << 40, Value: []byte("message")},
	{Kind: Note, Name: "blocks", Value: []byte("[]")},
	{Kind: File, Name: "a/b.key", Value: []byte("pem")},
}

// memory is a target that changes its records with fault before it lists them.
type memory struct {
	records  []Record
	fault    func([]Record) []Record
	finished bool
}

func (m *memory) Dump(_ context.Context, emit func(Record) error) (err error) {
	if m.fault != nil {
		m.records = m.fault(m.records)
	}
	for _, r := range m.records {
		err = errors.Join(err, emit(r))
	}
	return err
}

func (m *memory) Put(_ context.Context, r Record) error {
	r.Value = bytes.Clone(r.Value)
	m.records = append(m.records, r)
	return nil
}

func (m *memory) Finish(context.Context) error {
	m.finished = true
	return nil
}

func (*memory) Close() error { return nil }

func backupOf(t *testing.T, records []Record) []byte {
	t.Helper()
	var out bytes.Buffer
	_, err := WriteBackup(t.Context(), &out, seal.New(), &memory{records: records})
	testbed.Must(t, err)
	return out.Bytes()
}

func restore(t *testing.T, content []byte) ([]Record, error) {
	t.Helper()
	backup, err := ReadBackup(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	target := &memory{}
	if _, err = Copy(t.Context(), backup, target, func(Counts) {}); target.finished != (err == nil) {
		t.Fatalf("finished is %v after %v", target.finished, err)
	}
	return target.records, err
}

func TestOnlyAWholeBackupRestores(t *testing.T) {
	whole := backupOf(t, sample)
	if got, err := restore(t, whole); err != nil || !reflect.DeepEqual(got, sample) {
		t.Fatalf("got %v, %v", got, err)
	}
	for i := range whole {
		if _, err := restore(t, whole[:i]); !errors.Is(err, ErrCutOff) {
			t.Errorf("cut at %d: %v", i, err)
		}
		altered := bytes.Clone(whole)
		altered[i] ^= 0x10
		if _, err := restore(t, altered); err == nil {
			t.Errorf("byte %d can be altered", i)
		}
	}
	for want, content := range map[string][]byte{
		"something follows":    slices.Concat(whole, whole),
		"not a backup":         []byte("[store]\n"),
		"use a newer mqttwall": []byte(magic + "\x03"),
		"no store can":         backupOf(t, []Record{{Kind: Row, Table: 'm'}}),
	} {
		if _, err := restore(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCopyNoticesAFaultyTarget(t *testing.T) {
	for name, fault := range map[string]func([]Record) []Record{
		"lost":    func(r []Record) []Record { return r[1:] },
		"doubled": func(r []Record) []Record { return append(r, r[2]) },
		"altered": func(r []Record) []Record { r[2].Value[0]++; return r },
		"moved":   func(r []Record) []Record { r[2].Key++; return r },
	} {
		target := &memory{fault: fault}
		if _, err := Copy(t.Context(), &memory{records: sample}, target, func(Counts) {}); err == nil || target.finished {
			t.Errorf("a %s record went unnoticed", name)
		}
	}
}

func TestAFailedWriteFailsTheBackup(t *testing.T) {
	reader, writer := io.Pipe()
	testbed.Must(t, reader.Close())
	if _, err := WriteBackup(t.Context(), writer, seal.New(), &memory{records: sample}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
