package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/mqttwall/mqttwall/internal/gate/auth/passwd"
)

type usersCmd struct {
	Add    usersAddCmd    `cmd:"" help:"Add a user, or change its password. It asks for the password, or reads it from a pipe."`
	Remove usersRemoveCmd `cmd:"" help:"Remove a user. A running node then ends its connections."`
}

type userFlags struct {
	Name string `arg:"" help:"The user name."`
	File string `short:"f" required:"" placeholder:"FILE" help:"The password file, as password_file under [auth] names it."`
}

type usersAddCmd struct{ userFlags }

func (c *usersAddCmd) Run() error {
	password, err := readNewPassword()
	if err != nil {
		return err
	}
	switch replaced, err := passwd.Add(c.File, c.Name, password); {
	case err != nil:
		return err
	case replaced:
		fmt.Printf("Changed the password of %q.\n", c.Name)
	default:
		fmt.Printf("Added %q.\n", c.Name)
	}
	return nil
}

func readNewPassword() ([]byte, error) {
	const maxPassword = 1<<16 - 1
	terminal := int(os.Stdin.Fd()) //nolint:gosec // a descriptor fits
	if !term.IsTerminal(terminal) {
		piped, err := io.ReadAll(io.LimitReader(os.Stdin, 2*maxPassword))
		if piped = bytes.TrimRight(piped, "\r\n"); len(piped) > maxPassword || bytes.ContainsAny(piped, "\r\n") {
			return nil, errors.New("the password must be one line of at most 65,535 bytes")
		}
		return piped, err
	}
	return askTwice(terminal)
}

// askTwice uses raw mode, in which Ctrl-C ends the prompt and not the process, so that the terminal's echo comes back.
func askTwice(terminal int) ([]byte, error) {
	before, err := term.MakeRaw(terminal)
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(terminal, before) }()
	console := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "")
	var typed [2]string
	for i, prompt := range []string{"Password: ", "Again: "} {
		if typed[i], err = console.ReadPassword(prompt); err != nil {
			return nil, fmt.Errorf("no password was given: %w", err)
		}
	}
	if typed[0] != typed[1] {
		return nil, errors.New("the two passwords differ")
	}
	return []byte(typed[0]), nil
}

type usersRemoveCmd struct{ userFlags }

func (c *usersRemoveCmd) Run() error {
	if err := passwd.Remove(c.File, c.Name); err != nil {
		return err
	}
	fmt.Printf("Removed %q.\n", c.Name)
	return nil
}
