package compat_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// provoked are the causes that the source cannot vouch for, as their names are put together at
// run time or also mean something else.
var provoked = []string{"admin.token", "bans", "bans.failed_logins", "bans.violations", "block"}

var causeInManual = regexp.MustCompile("`([a-z0-9_]+\\.[a-z_]+)`")

// auditCauses lists the fixed values of a record's rule, and the checks of handshakes. Most take a
// full disk, a cluster or an outage to provoke. Such a cause counts if the product's source has
// its name, in whichever file, and the linker has kept that.
func auditCauses(t *testing.T, released []string) []string {
	asked := slices.Clone(released)
	if *update {
		for _, match := range causeInManual.FindAllStringSubmatch(read(t, root+"/docs/reference/audit.md"), -1) {
			asked = append(asked, match[1])
		}
	}
	literals, program := productStrings(t), read(t, testbed.Binary(t))
	return append(provokeCauses(t), slices.DeleteFunc(asked, func(name string) bool {
		return slices.Contains(provoked, name) || !literals[name] || !strings.Contains(program, name)
	})...)
}

// productStrings leaves out the packages that name causes, or keys of the same name, but report none.
func productStrings(t *testing.T) map[string]bool {
	const files = `{{if and .Module .Module.Main (not (eq .Name "metrics" "config"))}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	found := map[string]bool{}
	for _, path := range goList(t, "-deps", "-f", files, module+"proxy") {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		testbed.Must(t, err)
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, err := strconv.Unquote(literal.Value)
				testbed.Must(t, err)
				found[text] = true
			}
		}
	}
	return found
}

func provokeCauses(t *testing.T) (names []string) {
	n := startNode(t, "[bans]\nviolations = 2\nfailed_logins = 2")
	refused := func(password string) {
		client := testbed.Dial(t, n.Addr)
		connect := probe.Login(probe.Clean(packet.V311, "meter"), "ann", password)
		testbed.Must(t, client.Raw.SendRaw(connect.Append(nil)))
		client.ExpectClose()
	}
	violate := func() {
		client := testbed.Dial(t, n.Addr)
		client.SendHex("c0 00") // PINGREQ before CONNECT
		client.ExpectClose()
	}
	for earlier, offend := range []func(){func() { refused("wrong") }, violate} {
		offend()
		offend()
		testbed.Eventually(t, "a ban", func() bool { return len(n.Audit(testbed.Record{"event": "banned"})) > earlier })
		testbed.Dial(t, n.Addr).ExpectClose()
		n.request(http.MethodPost, api.Prefix+"bans/lift?address=127.0.0.1")
	}
	n.request(http.MethodPost, api.Prefix+"blocks/add?kind=client_id&value=meter")
	refused("secret")
	n.token = "wrong"
	n.request(http.MethodGet, api.Prefix+"status")
	n.Stop()
	for _, record := range n.Audit(nil) {
		if record["rule"] != "" {
			names = append(names, record["rule"])
		}
	}
	return names
}
