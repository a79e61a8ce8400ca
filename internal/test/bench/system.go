package bench

import (
	"fmt"
	"os"
	"strings"
)

// memoryKind is a line of /proc/PID/status.
type memoryKind string

const (
	resident memoryKind = "VmRSS:"
	peak     memoryKind = "VmHWM:"
)

// memory returns bytes.
func memory(pid int, kind memoryKind) (float64, error) {
	kibibytes, err := procNumber(pid, "status", string(kind))
	return kibibytes * 1024, err
}

// written returns the bytes that a process has sent toward the disk.
func written(pid int) (float64, error) { return procNumber(pid, "io", "write_bytes:") }

func procNumber(pid int, file, label string) (float64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return 0, err
	}
	_, line, _ := strings.Cut(string(text), label)
	var value float64
	if _, err := fmt.Sscan(line, &value); err != nil {
		return 0, fmt.Errorf("read %s of process %d: %w", label, pid, err)
	}
	return value, nil
}

// sockets counts those that a process has open.
func sockets(pid int) (n int, err error) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if target, _ := os.Readlink(dir + file.Name()); strings.HasPrefix(target, "socket:") { // it may have just been closed
			n++
		}
	}
	return n, err
}
