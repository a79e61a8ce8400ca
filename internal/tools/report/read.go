package report

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// maxLine is several times the longest line that the audit log writes.
const maxLine = 64 << 10

var (
	gzipMagic = []byte{0x1f, 0x8b}
	// recordStart cannot occur inside a record, where the quotes of a client's text are escaped.
	recordStart = []byte(`{"time":`)
)

// Read adds one log, plain or gzipped. A log that is cut off counts as far as it goes.
func (r *Reader) Read(name string, log io.Reader) error {
	records, skipped := r.records, r.skipped
	err := r.readLog(log)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		r.warnf("%s is cut off, and was read as far as it goes", name)
	} else if err != nil {
		return fmt.Errorf("cannot read %s: %w", name, err)
	}
	if n := r.skipped - skipped; n > 0 && r.records == records {
		r.warnf("%s holds no audit record", name)
	} else if n > 0 {
		r.warnf("%s: skipped %s cut off or not an audit record", name, counted(n, "line that is", "lines that are"))
	}
	return nil
}

func (r *Reader) warnf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *Reader) readLog(log io.Reader) error {
	buffered := bufio.NewReader(log)
	log = buffered
	if start, _ := buffered.Peek(len(gzipMagic)); bytes.Equal(start, gzipMagic) {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return err
		}
		log = unzipped
	}
	// PowerShell saves redirected output as UTF-16.
	lines := bufio.NewReaderSize(transform.NewReader(log, unicode.BOMOverride(transform.Nop)), maxLine)
	var long []byte // the end of a line that overflows the buffer
	for {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			long = append(long[:0], line...)
			continue
		}
		if len(long) > 0 {
			line, long = append(long, line...), nil
		}
		r.readLine(line)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (r *Reader) readLine(text []byte) {
	if len(bytes.TrimSpace(text)) == 0 {
		return
	}
	if r.readRecord(text) {
		return
	}
	// A record may stand behind another, the zeros that a crash leaves, or a journal's prefix.
	pieces := bytes.Split(text, recordStart)[1:]
	if len(pieces) == 0 {
		r.skipped++
	}
	for _, piece := range pieces {
		if !r.readRecord(slices.Concat(recordStart, piece)) {
			r.skipped++
		}
	}
}

func (r *Reader) readRecord(text []byte) bool {
	var line audit.Line
	if json.Unmarshal(text, &line) != nil || line.Event == "" || line.Time.IsZero() {
		return false
	}
	r.add(&line)
	return true
}
