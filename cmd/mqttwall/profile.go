//go:build profile && unix

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
)

// In a build with the tag "profile", one SIGUSR1 starts cpu.prof in the working directory, and the
// next ends it and writes heap.prof.
func init() {
	runtime.MemProfileRate = 32 << 10
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			if err := profileUntil(signals); err != nil {
				fmt.Fprintln(os.Stderr, "mqttwall: profile:", err)
			}
		}
	}()
}

func profileUntil(stop <-chan os.Signal) error {
	cpu, err := os.Create("cpu.prof")
	if err != nil {
		return err
	}
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return cmp.Or(err, cpu.Close())
	}
	<-stop
	pprof.StopCPUProfile()
	runtime.GC()
	var heap bytes.Buffer
	return cmp.Or(cpu.Close(), pprof.WriteHeapProfile(&heap),
		os.WriteFile("heap.tmp", heap.Bytes(), 0o600), os.Rename("heap.tmp", "heap.prof"))
}
