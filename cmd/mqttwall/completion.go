package main

import (
	"embed"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// The scripts know no command. They ask completeCmd, so they never fall behind.
//
//go:embed completions
var completionScripts embed.FS

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCmd) Run() error {
	script, err := completionScripts.ReadFile("completions/mqttwall." + c.Shell)
	if err == nil {
		_, err = os.Stdout.Write(script)
	}
	return err
}

// completeCmd prints what the last of its words can become: lines of a candidate, a tab and a
// description, or one line that leaves file names to the shell.
type completeCmd struct {
	Words []string `arg:""`
}

const (
	completeFiles   = ":files"
	completeFolders = ":folders"
)

func (c *completeCmd) Run(parsed *kong.Context) error {
	last := len(c.Words) - 1
	at := cursor{command: parsed.Model.Node}
	for _, word := range c.Words[:last] {
		at.pass(word)
	}
	for _, line := range at.candidates(c.Words[last]) {
		if _, err := fmt.Println(line); err != nil {
			return err
		}
	}
	return nil
}

// cursor is a place in a command line.
type cursor struct {
	command   *kong.Node
	arguments int        // how many the command has been given
	awaiting  *kong.Flag // whose value comes next
}

func (c *cursor) pass(word string) {
	switch {
	case c.awaiting != nil:
		c.awaiting = nil
	case len(word) > 1 && word[0] == '-':
		if flag := c.flag(word); flag != nil && !flag.IsBool() {
			c.awaiting = flag
		}
	default:
		if i := slices.IndexFunc(c.command.Children, func(n *kong.Node) bool { return n.Name == word }); i >= 0 {
			c.command = c.command.Children[i]
		} else {
			c.arguments++
		}
	}
}

func (c *cursor) flags() []*kong.Flag {
	command := c.command
	if command.DefaultCmd != nil {
		command = command.DefaultCmd
	}
	return slices.Concat(command.AllFlags(true)...)
}

func (c *cursor) flag(word string) *kong.Flag {
	for _, flag := range c.flags() {
		if word == "--"+flag.Name || word == "-"+string(flag.Short) {
			return flag
		}
	}
	return nil
}

func (c *cursor) candidates(word string) (lines []string) {
	if c.awaiting != nil {
		return valueCandidates(c.awaiting.Value, c.awaiting.PlaceHolder, word)
	}
	if name, value, joined := strings.Cut(word, "="); joined && c.flag(name) != nil {
		return valueCandidates(c.flag(name).Value, c.flag(name).PlaceHolder, value)
	}
	arguments := c.command.Positional
	if n := len(arguments); n > 0 && !strings.HasPrefix(word, "-") && (c.arguments < n || arguments[n-1].IsCumulative()) {
		argument := arguments[min(c.arguments, n-1)]
		return valueCandidates(argument, strings.ToUpper(argument.Name), word)
	}
	if strings.HasPrefix(word, "-") || c.command.Leaf() {
		for _, flag := range c.flags() {
			lines = appendIfMatching(lines, word, "--"+flag.Name, flag.Help)
		}
		return lines
	}
	for _, child := range c.command.Children {
		if !child.Hidden && c.arguments == 0 {
			lines = appendIfMatching(lines, word, child.Name, child.Help)
		}
	}
	return lines
}

// valueCandidates goes by the name that the help shows for the value.
func valueCandidates(value *kong.Value, shownAs, word string) (lines []string) {
	switch {
	case shownAs == "FILE":
		return []string{completeFiles}
	case shownAs == "DIR":
		return []string{completeFolders}
	case value.Enum != "":
		for _, choice := range value.EnumSlice() {
			lines = appendIfMatching(lines, word, choice, "")
		}
	}
	return lines
}

func appendIfMatching(lines []string, typed, candidate, description string) []string {
	if candidate == "" || !strings.HasPrefix(candidate, typed) {
		return lines
	}
	return append(lines, strings.TrimSpace(candidate+"\t"+description))
}
