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
	// Each of these was written by a released version, and must never be changed.
	kept, err := filepath.Glob("testdata/database-*")
	if len(kept) == 0 && *keepDatabase == "" {
		t.Errorf("no kept database: %v", err)
	}
	for _, dir := range kept {
		eachLink(t, dir, func(t *testing.T, s sample) { s.drainDump(t, server, dir) })
	}
	eachFormat(t, "this version's database", func(t *testing.T, s sample) {
		dir := s.dump(t, server)
		s.drainDump(t, server, dir)
		if *keepDatabase == s.name("database") {
			testbed.Must(t, os.CopyFS(filepath.Join("testdata", *keepDatabase), os.DirFS(dir)))
		}
	})
	eachFormat(t, "copied there and back", func(t *testing.T, s sample) {
		inDatabase := s.in(pgtest.Database(t, server))
		there := wallWithData(t, s.write(t))
		counts := inDatabase.copyStore(t, there, "postgres")
		back := wallWithData(t, filepath.Join(there.Dir, "data"))
		testbed.Must(t, os.RemoveAll(filepath.Join(back.Dir, "data", "store")))
		if again := inDatabase.copyStore(t, back, "embedded"); again != counts {
			t.Errorf("%q went there, and %q came back", counts, again)
		}
		inDatabase.drain(t, there)
		s.drain(t, back)
	})
}

// in returns the sample in a PostgreSQL database.
func (s sample) in(url string) sample {
	s.storeTable = fmt.Sprintf("[store]\nurl = %q\n", url)
	return s
}

// copyStore returns the counts that the command verified.
func (s sample) copyStore(t *testing.T, wall *testbed.Wall, to string) string {
	wall.Configure(wall.Config(testbed.Addr(t), s.storeTable))
	output := testbed.Run(t, testbed.Binary(t), "store", "copy", "--config", wall.ConfigPath, "--to", to)
	want := "sessions 2, queued messages 25, dead letters 1,"
	if s.hasSleepers() {
		want = "sessions 6, queued messages 31, dead letters 1,"
	}
	_, counts, verified := strings.Cut(output, "copied and verified: ")
	if !verified || !strings.HasPrefix(counts, want) {
		t.Fatalf("the copy said %q", output)
	}
	return counts
}

// dumpNoise is pg_dump's comments, and the settings and commands that not every version of psql takes.
var dumpNoise = regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*|SET \w+_timeout.*|)\n`)

// dump returns a folder with the sample's key, and its database in plain SQL.
func (s sample) dump(t *testing.T, server *pgrig.Server) string {
	url := pgtest.Database(t, server)
	dir := s.in(url).write(t)
	dump := testbed.Run(t, besideInitDB("pg_dump"), "--no-owner", "--no-privileges", "--inserts", url)
	if !strings.Contains(dump, fmt.Sprintf("mqttwall_meta VALUES (%d, ", s.format)) {
		t.Errorf("the schema does not have version %d", s.format)
	}
	testbed.WriteFile(t, dir, dumpName, dumpNoise.ReplaceAllString(dump, ""))
	return dir
}

func (s sample) drainDump(t *testing.T, server *pgrig.Server, dir string) {
	url := pgtest.Database(t, server)
	testbed.Run(t, besideInitDB("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction", "--file", filepath.Join(dir, dumpName), url)
	s.in(url).drain(t, wallWithData(t, dir))
}

// besideInitDB returns a client program of the server's own version.
func besideInitDB(program string) string { return filepath.Join(filepath.Dir(pgrig.InitDB()), program) }
