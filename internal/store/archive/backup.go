package archive

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/store/seal"
)

// A backup is the magic, a version byte, a key record, the store's records and
// an end record. A record is a header, a name, a value, and the CRC-32C of all
// records so far, so that none can be altered, dropped or moved unnoticed.
const (
	magic         = "mqttwall backup\n"
	maxHeaderSize = 26

	// Only a backup that contains a shared link has linkFormat, which an older mqttwall refuses.
	firstFormat  byte = 1
	linkFormat   byte = 2
	newestFormat      = linkFormat

	keyRecord Kind = 254
	endRecord Kind = 255
)

var (
	// ErrCutOff means that a backup stops before its end record.
	ErrCutOff = errors.New("the backup is cut off")
	// ErrDamaged means that a backup is not as it was written.
	ErrDamaged = errors.New("the backup is damaged")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func appendHeader(b []byte, r Record) []byte {
	b = append(b, byte(r.Kind), byte(r.Table))
	b = binary.BigEndian.AppendUint64(b, uint64(r.Session))
	b = binary.BigEndian.AppendUint64(b, r.Key)
	b = binary.BigEndian.AppendUint32(b, uint32(len(r.Name)))
	return binary.BigEndian.AppendUint32(b, uint32(len(r.Value)))
}

// WriteBackup streams a source and its key to w. The backup is not encrypted.
func WriteBackup(ctx context.Context, w io.Writer, key *seal.Key, source Source) (Counts, error) {
	out := bufio.NewWriterSize(w, 64<<10)
	sum := crc32.New(castagnoli)
	summed := io.MultiWriter(sum, out)
	var scratch []byte
	// A bufio.Writer keeps its first error, so only the last write of each record is checked.
	write := func(r Record) error {
		scratch = append(appendHeader(scratch[:0], r), r.Name...)
		_, _ = summed.Write(scratch)
		_, _ = summed.Write(r.Value)
		_, err := out.Write(sum.Sum(scratch[:0]))
		return err
	}
	// The head waits for the first record, which decides the format.
	var format byte
	put := func(r Record) error {
		if format == 0 {
			format = formatFor(r)
			_, _ = out.Write(append([]byte(magic), format))
			_ = write(Record{Kind: keyRecord, Value: key.Export()})
		}
		if formatFor(r) > format {
			return errors.New("the store has listed a shared link too late for the backup's format")
		}
		return write(r)
	}
	var written counter
	err := source.Dump(ctx, func(r Record) error {
		written.add(r)
		return put(r)
	})
	if err != nil {
		return written.Counts, err
	}
	_ = put(Record{Kind: endRecord})
	return written.Counts, out.Flush()
}

func formatFor(r Record) byte {
	if r.IsLink() {
		return linkFormat
	}
	return firstFormat
}

// Backup is a backup being read. It is a Source that can be dumped once.
type Backup struct {
	// Key opens what is sealed in the store.
	Key *seal.Key

	in   *bufio.Reader
	sum  hash.Hash32
	body bytes.Buffer
}

// ReadBackup reads the head of a backup.
func ReadBackup(r io.Reader) (*Backup, error) {
	b := &Backup{in: bufio.NewReaderSize(r, 64<<10), sum: crc32.New(castagnoli)}
	head := make([]byte, len(magic)+1)
	n, err := io.ReadFull(b.in, head)
	if n = min(n, len(magic)); string(head[:n]) != magic[:n] {
		return nil, errors.New("this is not a backup of an mqttwall store")
	}
	if err != nil {
		return nil, readError(err)
	}
	if version := head[len(magic)]; version < firstFormat || version > newestFormat {
		return nil, fmt.Errorf("the backup has format %d, and this mqttwall reads format %d; use a newer mqttwall", version, newestFormat)
	}
	record, err := b.next()
	if err != nil {
		return nil, err
	}
	if b.Key, err = seal.Parse(record.Value); err != nil || record.Kind != keyRecord {
		return nil, fmt.Errorf("%w: it holds no key", ErrDamaged)
	}
	return b, nil
}

// Dump emits only records whose checksum holds, and succeeds only on a whole backup.
func (b *Backup) Dump(ctx context.Context, emit func(Record) error) error {
	for ctx.Err() == nil {
		record, err := b.next()
		switch {
		case err != nil:
			return err
		case record.Kind == endRecord:
			return b.expectEnd()
		case !wellFormed(record):
			return fmt.Errorf("%w: it holds a record that no store can", ErrDamaged)
		}
		if err := emit(record); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func wellFormed(r Record) bool {
	if r.Kind == Row && (r.Table < store.State || r.Table > store.DeadLetters) {
		return false
	}
	return r.Kind >= LastSession && r.Kind <= File && r.Key < 1<<63 && r.Session < 1<<63
}

func (b *Backup) expectEnd() error {
	_, err := b.in.ReadByte()
	switch {
	case err == nil:
		return fmt.Errorf("%w: something follows its end", ErrDamaged)
	case errors.Is(err, io.EOF):
		return nil
	}
	return readError(err)
}

func (b *Backup) next() (Record, error) {
	var header [maxHeaderSize]byte
	if _, err := io.ReadFull(b.in, header[:]); err != nil {
		return Record{}, readError(err)
	}
	nameSize := int64(binary.BigEndian.Uint32(header[18:]))
	size := nameSize + int64(binary.BigEndian.Uint32(header[22:]))
	if size > 1<<30 {
		return Record{}, fmt.Errorf("%w: a record has an impossible size", ErrDamaged)
	}
	// Memory follows the bytes that are there, not the size that is announced.
	b.body.Reset()
	if _, err := io.CopyN(&b.body, b.in, size+crc32.Size); err != nil {
		return Record{}, readError(err)
	}
	body := b.body.Bytes()
	_, _ = b.sum.Write(header[:])
	_, _ = b.sum.Write(body[:size])
	if b.sum.Sum32() != binary.BigEndian.Uint32(body[size:]) {
		return Record{}, fmt.Errorf("%w: a checksum does not match", ErrDamaged)
	}
	return Record{
		Kind:    Kind(header[0]),
		Table:   store.Table(header[1]),
		Session: store.SessionID(binary.BigEndian.Uint64(header[2:])),
		Key:     binary.BigEndian.Uint64(header[10:]),
		Name:    string(body[:nameSize]),
		Value:   body[nameSize:size],
	}, nil
}

func readError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrCutOff
	}
	return fmt.Errorf("cannot read the backup: %w", err)
}
