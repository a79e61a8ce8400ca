package compat_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/lenient"
)

// node is the built program, running with its admin server.
type node struct {
	*testbed.Wall
	t          *testing.T
	url, token string
}

func startNode(t *testing.T, extra string) node {
	broker, admin := testbed.StartLenient(t, lenient.Options{Users: map[string]string{"ann": "secret"}}), testbed.Addr(t)
	wall := testbed.NewWall(t)
	wall.Listens = append(wall.Listens, admin)
	wall.Configure(wall.Config(broker.Addr(), fmt.Sprintf("[admin]\nlisten = %q\n%s", admin, extra)))
	wall.Start()
	token, err := api.ReadToken(filepath.Join(wall.Dir, "data", "admin.token"))
	testbed.Must(t, err)
	return node{wall, t, "http://" + admin, token}
}

func (n node) request(method, path string) (status int, body string) {
	request, err := http.NewRequestWithContext(n.t.Context(), method, n.url+path, nil)
	testbed.Must(n.t, err)
	request.Header.Set("Authorization", "Bearer "+n.token)
	response, err := http.DefaultClient.Do(request)
	testbed.Must(n.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testbed.Must(n.t, err)
	return response.StatusCode, string(text)
}

var (
	routeInManual = regexp.MustCompile("(?m)^\\| ([A-Z]+) \\| `([a-z/-]+)` \\|")
	paramsInError = regexp.MustCompile(`this path takes \[(.*)\]`)
)

// routes asks a running node. The API answers an unknown parameter by listing the known ones, and does nothing else.
func routes(t *testing.T, released []string) (names []string) {
	var asked []string
	for _, line := range released {
		route, _, _ := strings.Cut(line, " ?")
		asked = append(asked, route)
	}
	if *update {
		// A test in internal/admin keeps this table complete.
		for _, row := range routeInManual.FindAllStringSubmatch(read(t, root+"/docs/reference/admin.md"), -1) {
			asked = append(asked, row[1]+" "+api.Prefix+row[2])
		}
	}
	n := startNode(t, "")
	for _, route := range union(asked, nil) {
		method, path, _ := strings.Cut(route, " ")
		status, body := n.request(method, path+"?no_such_parameter=1")
		if params := paramsInError.FindStringSubmatch(body); params != nil {
			names = append(names, route)
			for _, param := range strings.Fields(params[1]) {
				names = append(names, route+" ?"+param)
			}
		} else if status == http.StatusOK {
			names = append(names, route)
		}
	}
	return names
}
