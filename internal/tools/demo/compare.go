package demo

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mqttwall/mqttwall/internal/tools/doctor"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// played are the checks that show the three faults, of which the first takes two.
var played = []string{doctor.SubscribeFlags, doctor.UnsubscribeFlags, doctor.OfflineQueue, doctor.Resend}

type row struct{ direct, through doctor.Finding }

func (r row) mended() bool { return r.direct.Status == doctor.Fault && r.through.Status == doctor.OK }

type comparison []row

func compare(ctx context.Context, broker, wall netip.AddrPort) (comparison, error) {
	direct, err := play(ctx, broker)
	if err != nil {
		return nil, err
	}
	through, err := play(ctx, wall)
	if err != nil {
		return nil, err
	}
	var rows comparison
	for i := range played {
		rows = append(rows, row{direct[i], through[i]})
	}
	return rows, nil
}

// play returns the findings in the order of played.
func play(ctx context.Context, addr netip.AddrPort) ([]doctor.Finding, error) {
	report, err := doctor.Examine(ctx, doctor.Options{
		Target: doctor.Target{URL: "mqtt://" + addr.String()}, Version: packet.V311,
		ClientIDPrefix: "demo", TopicPrefix: "demo", Timeout: 30 * time.Second, Intrusive: true, Only: played,
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(report.Findings, func(a, b doctor.Finding) int {
		return slices.Index(played, a.Check) - slices.Index(played, b.Check)
	})
	return report.Findings, nil
}

// write prints the rows side by side, and returns an error if one was not mended.
func (c comparison) write(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tTHE BROKER ALONE\tTHROUGH MQTTWALL\tRESULT")
	var unmended []string
	for _, r := range c {
		verdict := "mended"
		if !r.mended() {
			verdict, unmended = "NOT MENDED", append(unmended, r.direct.Title)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.direct.Title, r.direct.Observed, r.through.Observed, verdict)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if len(unmended) > 0 {
		return fmt.Errorf("not mended: %s", strings.Join(unmended, "; "))
	}
	return nil
}
