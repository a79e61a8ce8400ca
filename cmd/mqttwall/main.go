// Command mqttwall is an MQTT proxy and protocol firewall.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/mqttwall/mqttwall/internal/config"
)

// commands has one line for each command. A command is a struct of its flags in a file of
// its own, with a method Run() error or Run(context.Context) error. The context ends on
// SIGINT or SIGTERM; a command that takes none is simply ended by them.
type commands struct {
	Run     runCmd     `cmd:"" help:"Run the proxy."`
	Check   checkCmd   `cmd:"" help:"List every mistake in a config file, and the held sessions that it would strand."`
	Rules   rulesCmd   `cmd:"" help:"Ask the rules of a config file a question, or learn rules from a node's traffic."`
	Users   usersCmd   `cmd:"" help:"Add or remove the users of a password file."`
	Report  reportCmd  `cmd:"" help:"Sum up audit logs: what fired for which devices, and who enforcing would cut off."`
	Demo    demoCmd    `cmd:"" help:"Watch mqttwall mend a faulty broker, and try it with your own client."`
	Doctor  doctorCmd  `cmd:"" help:"Find out what a broker gets wrong, and which settings it needs."`
	Store   storeCmd   `cmd:"" help:"Copy, back up, restore or mend the store of held sessions."`
	Explain explainCmd `cmd:"" help:"Explain a check, a statement of the specification, or a frame in hex."`
	Version versionCmd `cmd:"" help:"Print the version."`

	Status      statusCmd      `cmd:"" group:"admin" help:"Show how a node is doing, and the address of its console."`
	Reload      reloadCmd      `cmd:"" group:"admin" help:"Have a node read its config file again, and say how that went."`
	Clients     clientsCmd     `cmd:"" group:"admin" help:"List, find or kick clients, or show what has happened to one."`
	Trace       traceCmd       `cmd:"" group:"admin" help:"Watch the packets of some clients, live."`
	Sessions    sessionsCmd    `cmd:"" group:"admin" help:"List, inspect, export, reassign, move, release or purge held sessions."`
	DeadLetters deadLettersCmd `cmd:"" group:"admin" help:"List, export, retry or delete messages that the broker would not take."`
	Blocks      blocksCmd      `cmd:"" group:"admin" help:"Keep a stolen device out, or list and lift such blocks."`
	Bans        bansCmd        `cmd:"" group:"admin" help:"List or lift the bans on addresses."`
	Backup      backupCmd      `cmd:"" group:"admin" help:"Take a backup, key included, from a node that keeps running."`

	Completion  completionCmd    `cmd:"" help:"Print the completion script for a shell."`
	Complete    completeCmd      `cmd:"" hidden:""`
	VersionFlag kong.VersionFlag `name:"version" hidden:""`
}

// exitStatus is the error of a command that has already said why it failed.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

const exitUsage = 2

func main() {
	os.Exit(execute(os.Args[1:]))
}

func execute(args []string) int {
	parser := kong.Must(&commands{},
		kong.Name("mqttwall"),
		kong.Description("An MQTT proxy and protocol firewall that keeps sessions for brokers that do not."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.Vars{"version": versionLine(), "default_listen": config.DefaultListen},
		kong.Groups{"admin": "Commands for a running node, through its admin API:"},
		kong.BindSingletonProvider(untilSignalled),
	)
	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(1, len(args)):], "--help")
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "mqttwall: %v (see --help)\n", err)
		return exitUsage
	}
	return finish(command.Run())
}

// untilSignalled returns a context that the first SIGINT or SIGTERM ends. A second one ends the process.
func untilSignalled() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}

// finish says why a command failed, and returns the process's exit status.
func finish(err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if mistakes, ok := errors.AsType[*config.Error](err); ok {
		fmt.Fprintln(os.Stderr, mistakes)
	} else {
		fmt.Fprintln(os.Stderr, "mqttwall:", err)
	}
	return 1
}
