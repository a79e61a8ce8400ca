package operate_test

import (
	"net/http"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func TestPageAllowsNothingForeign(t *testing.T) {
	t.Parallel()
	n := startNode(t, startBroker(t), "")
	response, err := http.Get(n.api.Base)
	testbed.Must(t, err)
	defer response.Body.Close()
	policy := response.Header.Get("Content-Security-Policy")
	wantMatch(t, policy, `^default-src 'none';( [a-z-]+ '(none|self|script)';?)+$`)
	wantMatch(t, policy, `frame-ancestors 'none'`)
}
