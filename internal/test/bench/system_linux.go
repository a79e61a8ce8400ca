package bench

import (
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const profileSignal = syscall.SIGUSR1

// prepareSystem raises the limit on open files. Children inherit it only if it is set like this.
func prepareSystem(needed uint64) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	if limit.Max < needed {
		return fmt.Errorf("the hard limit on open files is %d, and %d are needed; raise it, or use --shrink", limit.Max, needed)
	}
	limit.Cur = min(limit.Max, 2*openFiles)
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// cpuTime is the user and system time of all of a process's threads. Its clock, the one that
// clock_getcpuclockid(3) names, counts nanoseconds where /proc counts hundredths of a second.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var spent unix.Timespec
	err := unix.ClockGettime(^int32(pid)<<3|schedulerClock, &spent)
	return time.Duration(spent.Nano()), err
}

// allocated counts the blocks that a file has reserved beyond its size too.
func allocated(info fs.FileInfo) int64 {
	return info.Sys().(*syscall.Stat_t).Blocks * 512
}
