package metrics

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

func behaviourTests(t *testing.T) []string {
	t.Helper()
	files, err := filepath.Glob("testdata/*_test.yml")
	testbed.Must(t, err)
	return files
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	testbed.Run(t, "promtool", "check", "rules", "--lint-fatal", alertsFile)
	testbed.Run(t, "promtool", append([]string{"test", "rules"}, behaviourTests(t)...)...)
}

func TestEveryAlertIsSeenToFireAndToStayQuietAndIsExplained(t *testing.T) {
	t.Parallel()
	var tests string
	for _, file := range behaviourTests(t) {
		tests += read(t, file)
	}
	rules := read(t, alertsFile)
	alerts := regexp.MustCompile(`(?m)^ +- alert: (\w+)$`).FindAllStringSubmatch(rules, -1)
	if len(alerts) == 0 || len(alerts) != strings.Count(rules, "alert:") {
		t.Fatalf(`%d alerts begin with a line "- alert: Name", and all must`, len(alerts))
	}
	for _, match := range alerts {
		name := match[1]
		if !regexp.MustCompile(`(?m)^ +alertname: ` + name + `\n +exp_alerts:\n +- exp_labels:`).MatchString(tests) {
			t.Errorf("no test in testdata has %s fire", name)
		}
		if !regexp.MustCompile(`(?m)^ +- \{eval_time: \w+, alertname: ` + name + `\}$`).MatchString(tests) {
			t.Errorf("no test in testdata has %s stay quiet", name)
		}
		if !strings.Contains(read(t, docsFile), "\n| `"+name+"` |") {
			t.Errorf("the docs have no row for %s", name)
		}
	}
}

// increase() misses the step by which a series appears.
func TestCountersThatAlertOnOneOccurrenceStartAtZero(t *testing.T) {
	t.Parallel()
	rules, present := read(t, alertsFile), NewEvents().snapshot()
	uses := regexp.MustCompile(`increase\((\w+)\{(\w+)=~?"(.*?)"[,}]`).FindAllStringSubmatch(rules, -1)
	unlabelled := strings.Count(rules, "increase("+logDropped.Name) + strings.Count(rules, "increase("+syslogLost.Name)
	if len(uses) == 0 || len(uses) != strings.Count(rules, "increase(")-unlabelled {
		t.Fatalf("only %d uses of increase() select by a label", len(uses))
	}
	for _, use := range uses {
		for value := range strings.SplitSeq(use[3], "|") {
			var found bool
			for s := range present {
				i := slices.Index(s.family.Labels, use[2])
				found = found || s.family.Name == use[1] && i >= 0 && s.labels[i] == value
			}
			if !found {
				t.Errorf("the first %s in %s would raise no alert", value, use[1])
			}
		}
	}
}
