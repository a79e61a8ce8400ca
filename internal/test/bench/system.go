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
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, line, _ := strings.Cut(string(status), string(kind))
	var kibibytes float64
	if _, err := fmt.Sscan(line, &kibibytes); err != nil {
		return 0, fmt.Errorf("read %s of process %d: %w", kind, pid, err)
	}
	return kibibytes * 1024, nil
}
