package docs_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var auditedName = regexp.MustCompile(`(?:Cause\{|Rule\b)[^"\n]*"([a-z0-9_]+\.[a-z_]+)"`)

func TestAuditPageNamesWhatHeldSessionsReport(t *testing.T) {
	page := prose(t, filepath.Join(top, "docs/reference/audit.md"))
	for _, pattern := range []string{"internal/session/notice/*.go", "internal/hold/*.go", "internal/hold/cluster/*.go"} {
		found := 0
		for _, file := range pages(t, pattern) {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			for _, match := range auditedName.FindAllStringSubmatch(prose(t, file), -1) {
				if found++; !strings.Contains(page, "`"+match[1]+"`") {
					t.Errorf("docs/reference/audit.md lacks %s, from %s", match[1], file)
				}
			}
		}
		if found == 0 {
			t.Errorf("found no name in %s", pattern)
		}
	}
}
