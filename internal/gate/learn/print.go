package learn

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/BurntSushi/toml"
)

const lineWidth = 100

// Print writes [[rule]] tables, with all else in comments.
func (p *Proposal) Print(out io.Writer) error {
	w := bufio.NewWriter(out)
	for _, note := range p.notes {
		printComment(w, note)
	}
	for _, r := range p.rules {
		fmt.Fprintln(w)
		printComment(w, r.evidence)
		for _, risk := range r.risks {
			printComment(w, risk)
		}
		fmt.Fprintf(w, "[[rule]]\nname = %s\naction = \"allow\"\n", quote(r.Name))
		printList(w, "on", strings.Split(r.On.String(), ", "))
		printList(w, "client_ids", r.Clients.ClientIDs)
		printList(w, "usernames", r.Clients.Usernames)
		printList(w, "cert_names", r.Clients.CertNames)
		printList(w, "topics", r.Topics)
	}
	return w.Flush()
}

// printComment indents all lines but the first, so that no quoted text can begin a line as a note does.
func printComment(w io.Writer, text string) {
	line := "#"
	for word := range strings.SplitSeq(text, " ") {
		if len(line)+len(word) >= lineWidth && len(line) > lineWidth/2 {
			fmt.Fprintln(w, line)
			line = "#  "
		}
		line += " " + word
	}
	fmt.Fprintln(w, line)
}

func printList(w io.Writer, key string, texts []string) {
	if texts == nil {
		return
	}
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	if line := key + " = [" + strings.Join(quoted, ", ") + "]"; len(line) <= lineWidth {
		fmt.Fprintln(w, line)
	} else {
		fmt.Fprintf(w, "%s = [\n  %s,\n]\n", key, strings.Join(quoted, ",\n  "))
	}
}

// quote also escapes what TOML may leave raw but a terminal acts on, such as direction overrides.
func quote(text string) string {
	encoded, _ := toml.Marshal(text) // every string has a form
	var quoted strings.Builder
	for _, r := range strings.TrimSpace(string(encoded)) {
		if unicode.IsPrint(r) {
			quoted.WriteRune(r)
		} else {
			fmt.Fprintf(&quoted, `\U%08X`, r)
		}
	}
	return quoted.String()
}
