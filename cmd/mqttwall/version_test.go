package main

import (
	"runtime/debug"
	"testing"
)

func TestVersionForEachWayOfBuilding(t *testing.T) {
	module := func(v string) *debug.BuildInfo { return &debug.BuildInfo{Main: debug.Module{Version: v}} }
	const pseudo = "v0.0.0-20260102030405-0123456789ab+dirty"
	for _, c := range []struct {
		way, linked string
		info        *debug.BuildInfo
		want        string
	}{
		{"release", "v1.2.3", module(pseudo), "v1.2.3"},
		{"go install", "", module("v1.2.0"), "v1.2.0"},
		{"go build", "", module(pseudo), pseudo},
		{"go run", "", module("(devel)"), "devel"},
		{"no build information", "", nil, "devel"},
	} {
		if got := chooseVersion(c.linked, c.info); got != c.want {
			t.Errorf("%s: got %q, want %q", c.way, got, c.want)
		}
	}
}
