package testbed

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// Scrape returns the metrics of the admin server at host:port.
func Scrape(t testing.TB, admin string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+admin+"/metrics", nil)
	Must(t, err)
	response, err := http.DefaultClient.Do(request)
	Must(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	Must(t, err)
	return string(text)
}

// WaitMetric waits until the metrics have this line.
func WaitMetric(t testing.TB, admin, line string) {
	t.Helper()
	Eventually(t, line, func() bool { return strings.Contains(Scrape(t, admin), "\n"+line+"\n") })
}
