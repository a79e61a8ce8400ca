package audit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"
)

// output is where lines go.
type output interface {
	// write writes some of the lines, and returns how many of them are whole.
	write(lines [][]byte) (int, error)
	// sync is called at the end of each window.
	sync() error
	// reopen opens the output, unless it is open and has not been moved.
	reopen() error
	close() error
}

// maxWrite is PIPE_BUF on Linux. A write up to it is never mixed with the operational log's
// when both go to one pipe.
const maxWrite = 4096

// stream is an output that mqttwall does not own.
type stream struct {
	to   io.Writer
	torn bool // it ends in the middle of a line
}

func (s *stream) write(lines [][]byte) (int, error) {
	return s.writeUpTo(lines, maxWrite)
}

// writeUpTo writes the lines that fit into limit, and at least one. A line that a failed
// write has cut off is written again in full, on a line of its own.
func (s *stream) writeUpTo(lines [][]byte, limit int) (whole int, err error) {
	var batch []byte
	if s.torn {
		batch = append(batch, '\n')
	}
	var ends []int
	for _, line := range lines {
		if len(ends) > 0 && len(batch)+len(line) > limit {
			break
		}
		batch = append(batch, line...)
		ends = append(ends, len(batch))
	}
	written, err := s.to.Write(batch)
	if written > 0 {
		s.torn = batch[written-1] != '\n'
	}
	// A line that lacks only its newline is whole: the next write adds that.
	for whole < len(ends) && ends[whole]-1 <= written {
		whole++
	}
	return whole, err
}

func (*stream) sync() error   { return nil }
func (*stream) reopen() error { return nil }
func (*stream) close() error  { return nil }

// file is an output that is rotated by size, and opened again after any failure.
type file struct {
	path     string
	maxSize  int64
	maxFiles int
	logger   zerolog.Logger

	stream       stream
	handle       *os.File // nil while closed
	dirty        bool
	nextRotation time.Time // holds off a rotation that has failed
}

func (f *file) open() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o750); err != nil {
		return err
	}
	handle, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	f.handle = handle
	f.stream = stream{to: handle, torn: f.endsInsideLine()}
	return nil
}

// size is asked each time, as logrotate may have truncated the file. A device or pipe has none.
func (f *file) size() int64 {
	info, err := f.handle.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	return info.Size()
}

func (f *file) endsInsideLine() bool {
	size := f.size()
	if size == 0 {
		return false
	}
	reader, err := os.Open(f.path)
	if err != nil {
		return true // a blank line does no harm
	}
	defer reader.Close()
	var last [1]byte
	_, err = reader.ReadAt(last[:], size-1)
	return err != nil || last[0] != '\n'
}

func (f *file) write(lines [][]byte) (int, error) {
	if f.handle != nil && f.isFull(len(lines[0])) {
		f.rotate()
	}
	if f.handle == nil {
		return 0, f.open()
	}
	limit := int64(maxWrite)
	if room := f.maxSize - f.size(); room > 0 {
		limit = min(limit, room)
	}
	whole, err := f.stream.writeUpTo(lines, int(limit))
	f.dirty = true
	if err != nil {
		_ = f.close() // the first error says more
	}
	return whole, err
}

func (f *file) isFull(next int) bool {
	size := f.size()
	return f.maxSize > 0 && size > 0 && size+int64(next) > f.maxSize && !time.Now().Before(f.nextRotation)
}

// rotate renames the file to PATH.1, after the older ones. If that fails the file grows on.
func (f *file) rotate() {
	// A link such as /dev/stdout is not ours to rename.
	if info, err := os.Lstat(f.path); err == nil && !info.Mode().IsRegular() {
		return
	}
	err := f.close() // Windows renames no open file
	if err = errors.Join(err, f.shift(0)); err != nil {
		f.logger.Error().Err(err).Msg("cannot rotate the audit log")
		f.nextRotation = time.Now().Add(reminderInterval)
	}
}

// shift moves generation n up by one. It stops at the first gap, so that a rotation which
// fails halfway does not push out another file each time that it is tried.
func (f *file) shift(n int) error {
	if _, err := os.Lstat(f.generation(n)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if n+1 < f.maxFiles {
		if err := f.shift(n + 1); err != nil {
			return err
		}
	}
	return os.Rename(f.generation(n), f.generation(n+1))
}

func (f *file) generation(n int) string {
	if n == 0 {
		return f.path
	}
	return fmt.Sprintf("%s.%d", f.path, n)
}

// sync also closes a file that was deleted or moved, which no one might ever read.
func (f *file) sync() error {
	if f.handle == nil {
		return nil
	}
	if f.isMoved() {
		return f.close()
	}
	return f.syncData()
}

func (f *file) isMoved() bool {
	opened, err := f.handle.Stat()
	named, statErr := os.Stat(f.path)
	return err != nil || statErr != nil || !os.SameFile(opened, named)
}

func (f *file) syncData() error {
	if !f.dirty || f.size() == 0 {
		return nil
	}
	f.dirty = false
	return f.handle.Sync()
}

// reopen leaves a file alone that is still in its place: the reader of a FIFO would take a close for the end.
func (f *file) reopen() error {
	if f.handle != nil && !f.isMoved() {
		return nil
	}
	return errors.Join(f.close(), f.open())
}

func (f *file) close() error {
	if f.handle == nil {
		return nil
	}
	err := errors.Join(f.syncData(), f.handle.Close())
	f.handle = nil
	return err
}
