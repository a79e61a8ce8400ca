package main

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// runStoreScript runs a script that starts with a sample backup, whole and cut off.
func runStoreScript(t *testing.T, script string, vars ...string) {
	backup, err := os.ReadFile("../../internal/store/open/testdata/v1.backup")
	testbed.Must(t, err)
	testscript.Run(t, testscript.Params{
		Files:               []string{"testdata/store/" + script},
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, vars...), "GORACE=atexit_sleep_ms=0")
			testbed.WriteFile(t, env.WorkDir, "whole.backup", string(backup))
			testbed.WriteFile(t, env.WorkDir, "cut.backup", string(backup[:len(backup)-40]))
			return nil
		},
	})
}

func TestStoreBackupAndRestore(t *testing.T) {
	t.Parallel()
	runStoreScript(t, "restore.txtar")
}

func TestStoreCopy(t *testing.T) {
	t.Parallel()
	runStoreScript(t, "copy.txtar", "DATABASE="+pgtest.Database(t, pgtest.Start(t, "fsync=off")))
}
