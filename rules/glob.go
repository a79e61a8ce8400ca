package rules

import "strings"

// glob is a name pattern: the pieces of literal text between its stars.
type glob []string

func parseGlob(pattern string) glob {
	var (
		g     glob
		piece []byte
	)
	for i := 0; i < len(pattern); i++ {
		switch rest := pattern[i:]; {
		case strings.HasPrefix(rest, `\*`), strings.HasPrefix(rest, `\\`):
			i++
			piece = append(piece, pattern[i])
		case rest[0] == '*':
			g, piece = append(g, string(piece)), piece[:0]
		default:
			piece = append(piece, rest[0])
		}
	}
	return append(g, string(piece))
}

// matches takes time linear in the name, as it never backtracks.
func (g glob) matches(name string) bool {
	rest, ok := strings.CutPrefix(name, g[0])
	if !ok || len(g) == 1 {
		return ok && rest == ""
	}
	for _, piece := range g[1 : len(g)-1] {
		if _, rest, ok = strings.Cut(rest, piece); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, g[len(g)-1])
}

// anything stands for unknown text. No MQTT string holds it (MQTT-1.5.4-2), so
// only a wildcard can match it.
const anything = "\x00"

// example is a name that another glob matches only if it matches all that g does.
func (g glob) example() string { return strings.Join(g, anything) }
