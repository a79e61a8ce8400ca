// Package pgrig runs a private PostgreSQL on loopback, for tests and the soak command.
package pgrig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/mqttwall/mqttwall/internal/test/rig"
)

// InitDB returns where initdb is, or its bare name. Debian keeps it out of PATH.
func InitDB() string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return found[len(found)-1]
	}
	return "initdb"
}

// Server is a PostgreSQL with its own folder and port.
type Server struct {
	process   *rig.Process
	dir       string
	programs  string   // the folder of initdb
	as        []string // goes before each command
	port      *rig.Port
	password  string
	databases atomic.Int32
}

// Start creates and starts a server. Settings have the form "name=value".
func Start(settings ...string) (*Server, error) {
	return newServer(rand.Text(), settings, func(s *Server) error {
		err := s.run("initdb", "--pgdata", s.data(), "--username=postgres", "--auth=password",
			"--pwfile", s.passwordFile(), "--no-sync", "--no-locale", "--encoding=UTF8")
		if err == nil {
			err = s.Start()
		}
		if err == nil {
			err = s.Exec("CREATE ROLE mqttwall LOGIN PASSWORD '" + s.password + "'")
		}
		return err
	})
}

// newServer gives a server its port and its folder, which fill has to put data in.
func newServer(password string, settings []string, fill func(*Server) error) (*Server, error) {
	port, err := rig.ReservePort()
	if err != nil {
		return nil, err
	}
	s := &Server{port: port, password: password, process: &rig.Process{}}
	if s.dir, err = os.MkdirTemp("", "mqttwall-postgres-"); err == nil {
		err = s.prepare(settings)
	}
	if err == nil {
		err = fill(s)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

func (s *Server) passwordFile() string { return filepath.Join(s.dir, "password") }

func (s *Server) prepare(settings []string) error {
	initdb, err := rig.LookPath(InitDB())
	if err != nil {
		return err
	}
	s.programs = filepath.Dir(initdb)
	if err := os.WriteFile(s.passwordFile(), []byte(s.password), 0o600); err != nil {
		return err
	}
	if s.as, err = unprivileged(s.dir, s.passwordFile()); err != nil {
		return err
	}
	command := s.command("postgres", "-D", s.data(), "-h", "127.0.0.1", "-p", strconv.Itoa(s.port.Number))
	for _, setting := range append([]string{"unix_socket_directories=", "dynamic_shared_memory_type=mmap", "max_connections=300"}, settings...) {
		command = append(command, "-c", setting)
	}
	s.process = &rig.Process{Command: command, Dir: s.dir, LogPath: filepath.Join(s.dir, "log")}
	return nil
}

func (s *Server) command(program string, args ...string) []string {
	return slices.Concat(s.as, []string{filepath.Join(s.programs, program)}, args)
}

func (s *Server) run(program string, args ...string) error {
	command := s.command(program, args...)
	cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
	cmd.Dir = s.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

// unprivileged returns what to put before a command, as PostgreSQL refuses to
// run as root, and gives the files to the user that it will then have.
func unprivileged(files ...string) ([]string, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, err := strconv.Atoi(nobody.Uid)
	for _, file := range files {
		err = errors.Join(err, os.Chown(file, uid, -1))
	}
	return []string{"setpriv", "--reuid", nobody.Uid, "--regid", nobody.Gid, "--clear-groups", "--pdeathsig", "keep"}, err
}

// Start starts a stopped server, and waits until it takes queries.
func (s *Server) Start() error {
	if err := s.process.Start(); err != nil {
		return err
	}
	var err error
	rig.Poll(context.Background(), func() bool {
		err = s.Exec("SELECT")
		return err == nil || !s.process.Running()
	})
	if err != nil {
		return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, s.Log())
	}
	return nil
}

// Stop shuts the server down without waiting for its clients.
func (s *Server) Stop() error { return s.end(os.Interrupt) }

// Crash ends the server without a checkpoint, so that the next start must recover.
func (s *Server) Crash() error { return s.end(syscall.SIGQUIT) }

func (s *Server) end(signal os.Signal) error {
	if err := s.process.Signal(signal); err != nil {
		return err
	}
	return s.process.Wait()
}

// Close ends the server and deletes its data.
func (s *Server) Close() {
	if s.process.Running() && s.Crash() != nil {
		s.process.Kill()
	}
	_ = os.RemoveAll(s.dir) // It is in the system's folder for leftovers.
	s.port.Free()
}

// Log returns all that the server has printed.
func (s *Server) Log() string { return s.process.Log() }

// Addr returns the server's host:port, which stands in each URL.
func (s *Server) Addr() string { return s.port.Addr() }

// NewDatabase creates a database, and returns a URL for its owner, who has no other privilege.
func (s *Server) NewDatabase() (string, error) {
	name := fmt.Sprint("mqttwall", s.databases.Add(1))
	return s.url("mqttwall", name), s.Exec("CREATE DATABASE " + name + " OWNER mqttwall")
}

func (s *Server) url(role, database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", role, s.password, s.Addr(), database)
}

// Exec runs SQL as the superuser.
func (s *Server) Exec(sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.url("postgres", "postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}

// Set changes a setting for good. Open connections take it up soon after.
func (s *Server) Set(name, value string) error {
	if err := s.Exec(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value)); err != nil {
		return err
	}
	return s.Exec("SELECT pg_reload_conf()")
}

// await waits until a condition in SQL holds.
func (s *Server) await(condition string) (err error) {
	rig.Poll(context.Background(), func() bool {
		err = s.Exec("DO $$ BEGIN ASSERT " + condition + "; END $$")
		return err == nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", condition, err)
	}
	return nil
}

// ServeTLS offers TLS with a certificate and a key in PEM. Later standbys inherit them.
func (s *Server) ServeTLS(cert, key []byte) error {
	certFile, keyFile := filepath.Join(s.data(), "server.crt"), filepath.Join(s.data(), "server.key")
	if err := errors.Join(os.WriteFile(certFile, cert, 0o600), os.WriteFile(keyFile, key, 0o600)); err != nil {
		return err
	}
	if _, err := unprivileged(certFile, keyFile); err != nil {
		return err
	}
	return errors.Join(s.Set("ssl", "on"), s.await("current_setting('ssl') = 'on'"))
}
