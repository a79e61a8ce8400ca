package archive

import (
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/seal"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

var link = []Record{
	{Kind: Session, Session: 4, Name: store.LinkPrefix + "main", Value: []byte{}},
	{Kind: Row, Session: 4, Table: store.ToDevice, Key: 1, Value: []byte("shared")},
	{Kind: Row, Session: 4, Table: store.ToBroker, Key: 1, Value: []byte("refs")},
}

func TestOnlyABackupWithALinkHasFormat2(t *testing.T) {
	for name, c := range map[string]struct {
		records []Record
		format  byte
	}{
		"empty":        {nil, 1},
		"no link":      {sample, 1},
		"a note alike": {[]Record{{Kind: Note, Name: link[0].Name, Value: []byte{}}}, 1},
		"a link":       {slices.Concat(link, sample), 2},
	} {
		backup := backupOf(t, c.records)
		got, err := restore(t, backup)
		if format := backup[len(magic)]; format != c.format || err != nil || !reflect.DeepEqual(got, c.records) {
			t.Errorf("%s: format %d restores %v: %v", name, format, got, err)
		}
	}
}

func TestALateLinkFailsTheBackup(t *testing.T) {
	if _, err := WriteBackup(t.Context(), io.Discard, seal.New(), &memory{records: slices.Concat(sample, link)}); err == nil {
		t.Error("a backup of format 1 took a link")
	}
}

func TestALinkCountsOnlyInBytes(t *testing.T) {
	without, err := Count(t.Context(), &memory{records: sample})
	testbed.Must(t, err)
	with, err := Count(t.Context(), &memory{records: slices.Concat(link, sample)})
	testbed.Must(t, err)
	if with.String() != without.String() || with.Bytes != without.Bytes+int64(len("shared"+"refs")) {
		t.Errorf("got %+v with a link, and %+v without", with, without)
	}
	lossy := &memory{fault: func(r []Record) []Record { return r[:len(r)-1] }}
	if _, err := Copy(t.Context(), &memory{records: link}, lossy, func(Counts) {}); err == nil {
		t.Error("a link's lost row went unnoticed")
	}
}
