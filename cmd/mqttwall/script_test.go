package main

import (
	"flag"
	"net"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

var update = flag.Bool("update", false, "rewrite the files that scripts compare output with")

// scriptPrograms are what scripts may exec.
var scriptPrograms = map[string]func(){"mqttwall": main}

func TestMain(m *testing.M) { testscript.Main(m, scriptPrograms) }

// scriptCommands are what scripts may use beside testscript's own.
var scriptCommands = map[string]func(ts *testscript.TestScript, neg bool, args []string){
	"await":  await,
	"occupy": occupy,
	"expand": expand,
}

// TestScript runs the scripts in testdata/script; -run Script/NAME picks one.
func TestScript(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		Cmds:                scriptCommands,
		RequireExplicitExec: true,
		UpdateScripts:       *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("STATE_DIRECTORY", env.WorkDir+"/state")
			// The race detector otherwise sleeps for a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	})
}

func wantArgs(ts *testscript.TestScript, neg, enough bool, usage string) {
	if neg || !enough {
		ts.Fatalf("usage: %s", usage)
	}
}

// await waits until a file matches a pattern, and sets variables to the pattern's groups.
func await(ts *testscript.TestScript, neg bool, args []string) {
	wantArgs(ts, neg, len(args) >= 2, "await PATTERN FILE [VARIABLE...]")
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	var text []byte
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		text, _ = os.ReadFile(ts.MkAbs(args[1])) // it may not be there yet
		if groups := pattern.FindSubmatch(text); groups != nil {
			for i, name := range args[2:] {
				ts.Setenv(name, string(groups[i+1]))
			}
			return
		}
	}
	ts.Fatalf("%s never matched %#q:\n%s", args[1], args[0], text)
}

// occupy listens on a loopback port until the script ends, and sets a variable to its address.
func occupy(ts *testscript.TestScript, neg bool, args []string) {
	wantArgs(ts, neg, len(args) == 1, "occupy VARIABLE")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() { listener.Close() })
	ts.Setenv(args[0], listener.Addr().String())
}

// expand replaces the $VARIABLES in a file.
func expand(ts *testscript.TestScript, neg bool, args []string) {
	wantArgs(ts, neg, len(args) == 1, "expand FILE")
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}
