//go:build !linux

package wire

func kernelProgress(uintptr) (p progress, known bool) { return p, false }
