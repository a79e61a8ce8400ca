package compat_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

var (
	commandInHelp  = regexp.MustCompile(`(?m)^  ([a-z][a-z0-9-]*(?: [a-z0-9-]+)*)  `)
	flagInHelp     = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[a-z0-9-]+)(=?)`)
	variableInHelp = regexp.MustCompile(`\$MQTTWALL_\w+`)
)

// commands walks the built program's help. A flag that takes a value ends in "=".
func commands(t *testing.T, _ []string) (names []string) {
	binary := testbed.Binary(t)
	run := func(words string) (output string, ok bool) {
		text, err := exec.CommandContext(t.Context(), binary, strings.Fields(words)...).Output()
		return string(text), err == nil
	}
	var walk func(words string)
	walk = func(words string) {
		command := strings.TrimSpace("mqttwall " + words)
		help, ok := run(words + " --help")
		if !ok || !strings.HasPrefix(help, "Usage: "+command) {
			return
		}
		names = append(names, command)
		for _, flag := range flagInHelp.FindAllStringSubmatch(help, -1) {
			short, long, value := flag[1], flag[2], flag[3]
			names = append(names, command+" "+long+value)
			if short != "" {
				names = append(names, command+" "+short+" is "+long)
			}
		}
		for _, variable := range variableInHelp.FindAllString(help, -1) {
			names = append(names, command+" "+variable)
		}
		for _, child := range commandInHelp.FindAllStringSubmatch(help, -1) {
			walk(child[1])
		}
	}
	walk("")

	// The help shows none of these. Installed completion scripts call the first.
	walk("complete")
	for _, word := range []string{"--version", "help"} {
		if _, ok := run(word); ok {
			names = append(names, "mqttwall "+word)
		}
	}
	return names
}
