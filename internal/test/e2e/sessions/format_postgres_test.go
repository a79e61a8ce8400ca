package sessions_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/pgrig"
	"github.com/mqttwall/mqttwall/internal/test/pgtest"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

var keepDatabase = flag.String("keep-database", "", "a new folder under testdata for the database that this version writes")

// dumpName stands beside the key in the folder of a kept database.
const dumpName = "dump.sql"

func TestSamplesOnPostgreSQL(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	// Each of these was written by a released version, and must never be changed.
	kept, err := filepath.Glob("testdata/database-*")
	if len(kept) == 0 && *keepDatabase == "" {
		t.Errorf("no kept database: %v", err)
	}
	for _, dir := range kept {
		run(filepath.Base(dir), func(t *testing.T) { drainDump(t, server, dir) })
	}
	run("this version's database", func(t *testing.T) {
		dir := dumpSample(t, server)
		drainDump(t, server, dir)
		if *keepDatabase != "" {
			testbed.Must(t, os.CopyFS(filepath.Join("testdata", *keepDatabase), os.DirFS(dir)))
		}
	})
	run("copied there and back", func(t *testing.T) {
		table := storeAt(pgtest.Database(t, server))
		there := wallWithData(t, writeSample(t, ""))
		counts := copyStore(t, there, table, "postgres")
		back := wallWithData(t, filepath.Join(there.Dir, "data"))
		testbed.Must(t, os.RemoveAll(filepath.Join(back.Dir, "data", "store")))
		if again := copyStore(t, back, table, "embedded"); again != counts {
			t.Errorf("%q went there, and %q came back", counts, again)
		}
		drainSample(t, there, table)
		drainSample(t, back, "")
	})
}

func storeAt(url string) string { return fmt.Sprintf("[store]\nurl = %q\n", url) }

// copyStore returns the counts that the command verified.
func copyStore(t *testing.T, wall *testbed.Wall, storeTable, to string) string {
	wall.Configure(wall.Config(testbed.Addr(t), storeTable))
	output := testbed.Run(t, testbed.Binary(t), "store", "copy", "--config", wall.ConfigPath, "--to", to)
	_, counts, verified := strings.Cut(output, "copied and verified: ")
	if !verified || !strings.HasPrefix(counts, "sessions 2, queued messages 25, dead letters 1,") {
		t.Fatalf("the copy said %q", output)
	}
	return counts
}

// dumpNoise is pg_dump's comments, and the settings and commands that not every version of psql takes.
var dumpNoise = regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*|SET \w+_timeout.*|)\n`)

// dumpSample returns a folder with the sample's key, and its database in plain SQL.
func dumpSample(t *testing.T, server *pgrig.Server) string {
	url := pgtest.Database(t, server)
	dir := writeSample(t, storeAt(url))
	dump := testbed.Run(t, besideInitDB("pg_dump"), "--no-owner", "--no-privileges", "--inserts", url)
	testbed.WriteFile(t, dir, dumpName, dumpNoise.ReplaceAllString(dump, ""))
	return dir
}

func drainDump(t *testing.T, server *pgrig.Server, dir string) {
	url := pgtest.Database(t, server)
	testbed.Run(t, besideInitDB("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction", "--file", filepath.Join(dir, dumpName), url)
	drainSample(t, wallWithData(t, dir), storeAt(url))
}

// besideInitDB returns a client program of the server's own version.
func besideInitDB(program string) string { return filepath.Join(filepath.Dir(pgrig.InitDB()), program) }
