package docs_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const top = "../../../.."

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan  = regexp.MustCompile("`[^`]*`")
	link      = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	dropped   = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
)

func pages(t *testing.T, pattern string) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(top, pattern))
	if err != nil || len(found) == 0 {
		t.Fatalf("no page matches %s: %v", pattern, err)
	}
	return found
}

// manual returns every page under docs.
func manual(t *testing.T) []string {
	t.Helper()
	ungrouped, _ := filepath.Glob(filepath.Join(top, "docs/*.md")) // the pattern is well-formed
	return append(ungrouped, pages(t, "docs/*/*.md")...)
}

func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchors names the headings as GitHub does.
func anchors(text string) (names []string) {
	seen := map[string]int{}
	for _, title := range heading.FindAllStringSubmatch(text, -1) {
		name := strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprint(name, "-", seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

func TestRelativeLinksResolve(t *testing.T) {
	checked := 0
	for _, page := range slices.Concat(pages(t, "*.md"), manual(t)) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(t, page), ""), -1) {
			target, err := url.Parse(match[1] + match[2])
			if err != nil {
				t.Errorf("%s: %v", page, err)
			} else if target.Scheme == "" {
				checkLink(t, page, target)
				checked++
			}
		}
	}
	if checked == 0 {
		t.Error("found no link")
	}
}

func checkLink(t *testing.T, page string, target *url.URL) {
	file := page
	if target.Path != "" {
		file = filepath.Join(filepath.Dir(page), target.Path)
	}
	if _, err := os.Stat(file); err != nil {
		t.Errorf("%s links to %s, which is no file", page, target)
	} else if target.Fragment != "" && !slices.Contains(anchors(prose(t, file)), target.Fragment) {
		t.Errorf("%s links to %s, which is no heading", page, target)
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	readme := prose(t, filepath.Join(top, "README.md"))
	for _, page := range manual(t) {
		row := regexp.MustCompile(`(?m)^\| \[[^\]]+\]\(` + regexp.QuoteMeta(strings.TrimPrefix(filepath.ToSlash(page), top+"/")) + `\) \|`)
		if !row.MatchString(readme) {
			t.Errorf("the README's table lacks %s", page)
		}
	}
}
