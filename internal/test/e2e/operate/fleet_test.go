package operate_test

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"golang.org/x/sync/errgroup"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/test/chromium"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
	"github.com/mqttwall/mqttwall/internal/tools/probe"
)

// parkFleet leaves sessions whose devices are away, with a message each.
func (n *node) parkFleet(size int) {
	var devices errgroup.Group
	devices.SetLimit(32)
	for i := range size {
		devices.Go(func() error {
			device, err := probe.Dial(n.t.Context(), n.Addr)
			if err != nil {
				return err
			}
			defer device.Disconnect()
			device.Timeout = testbed.Patience
			_, connectErr := device.Connect(persistent(fmt.Sprintf("meter-%05d", i)))
			_, err = device.Subscribe(1, "all")
			return errors.Join(connectErr, err)
		})
	}
	testbed.Must(n.t, devices.Wait())
	n.broker.Inject(probe.Message("all", 1, "m"))
	testbed.Eventually(n.t, "every queue to fill", func() bool {
		return call[api.Status](n, http.MethodGet, "status", nil).ToDevice.Messages == size
	})
}

func (n *node) cpuSeconds() float64 {
	_, scrape := n.request(http.MethodGet, "/metrics", "")
	seconds, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^process_cpu_seconds_total (.*)$`).FindStringSubmatch(scrape)[1], 64)
	testbed.Must(n.t, err)
	return seconds
}

// BenchmarkFleet measures what the console and a scrape cost a node with 10,000 sessions.
func BenchmarkFleet(b *testing.B) {
	n := startNode(b, startBroker(b), "[log]\nlevel = \"warn\"")
	n.parkFleet(10_000)
	for _, request := range [][2]string{
		{"status", "/api/v1/status"},
		{"page", "/api/v1/sessions?limit=25"},
		{"search", "/api/v1/clients/search?q=09999"},
		{"metrics", "/metrics"},
	} {
		b.Run(request[0], func(b *testing.B) {
			before := n.cpuSeconds()
			for b.Loop() {
				status, answer := n.request(http.MethodGet, request[1], "", "Authorization", "Bearer "+n.api.Token)
				if status != http.StatusOK {
					b.Fatal(answer)
				}
				b.ReportMetric(float64(len(answer)), "B/answer")
			}
			b.ReportMetric(1000*(n.cpuSeconds()-before)/float64(b.N), "node-cpu-ms/op")
		})
	}
	b.Run("browser", func(b *testing.B) {
		page := chromium.Start(b)
		page.Do(chromedp.Navigate(api.PageURL(n.api.Base, n.api.Token)))
		for b.Loop() {
			page.Do(chromedp.Reload())
			page.AwaitText("#tiles", "10,000")
		}
		b.ReportMetric(chromium.Evaluate[float64](page, `document.querySelectorAll("*").length`), "elements")
	})
}
