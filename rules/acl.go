package rules

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// ACL is a mosquitto acl_file, with the meaning that mosquitto 2.0 gives it:
//
//   - It judges publishing and delivery. Every subscription is granted.
//   - The topic lines of the client's user, or those before any user line for a
//     client without a name, come first. Pattern lines count only if they do not
//     decide. Within each kind, deny wins wherever it stands.
//   - No pattern serves a client whose id or user name holds + or #. A slash in
//     them is put in as it is.
//   - A leading wildcard never matches a topic that begins with $.
//   - What no line allows is refused.
type ACL struct {
	users    map[string]*node[aclAccess] // "" holds the clients without a name
	patterns node[aclAccess]
}

type aclAccess uint8

const (
	aclRead aclAccess = 1 << iota
	aclWrite
	aclDeny
)

var aclAccessWords = map[string]aclAccess{
	"read": aclRead, "write": aclWrite, "readwrite": aclRead | aclWrite, "deny": aclDeny,
}

// ParseACL reads the text of a mosquitto acl_file. Its error joins one error
// for each faulty line.
func ParseACL(text []byte) (*ACL, error) {
	p := aclParser{acl: &ACL{users: map[string]*node[aclAccess]{}}}
	var mistakes []error
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if err := p.line(line); err != nil {
			mistakes = append(mistakes, fmt.Errorf("line %d: %w", i+1, err))
		}
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	return p.acl, nil
}

type aclParser struct {
	acl  *ACL
	user string
}

// aclBlanks are C's white space. Only the space itself separates words.
const aclBlanks = " \t\r\v\f"

func cutWord(s string) (word, rest string) {
	word, rest, _ = strings.Cut(strings.TrimLeft(s, " "), " ")
	return word, rest
}

func (p *aclParser) line(line string) error {
	if strings.HasPrefix(strings.TrimLeft(line, aclBlanks), "#") {
		return nil
	}
	switch keyword, rest := cutWord(strings.TrimRight(line, aclBlanks)); keyword {
	case "":
		return nil
	case "user":
		if p.user = strings.TrimLeft(rest, aclBlanks); p.user == "" {
			return errors.New("user needs a name")
		}
		return nil
	case "topic":
		if p.acl.users[p.user] == nil {
			p.acl.users[p.user] = new(node[aclAccess])
		}
		return grant(p.acl.users[p.user], rest, &noPlaceholders)
	case "pattern":
		return grant(&p.acl.patterns, rest, &aclPlaceholders)
	default:
		// The line is not quoted: it would be a password if the wrong file were named.
		return errors.New("expected user, topic or pattern, and then a space")
	}
}

// grant adds "[read|write|readwrite|deny] TOPIC" to a tree.
func grant(tree *node[aclAccess], text string, p *placeholders) error {
	word, topic := cutWord(text)
	if topic = strings.TrimLeft(topic, aclBlanks); topic == "" {
		word, topic = "readwrite", word
	}
	access, ok := aclAccessWords[word]
	if !ok {
		return fmt.Errorf("%q is not read, write, readwrite or deny; a topic with a space needs one of them before it", word)
	}
	if err := checkFilter(topic); err != nil {
		return fmt.Errorf("topic %q: %w", topic, err)
	}
	*tree.at(topic, p) |= access
	return nil
}

// aclBinding is an ACL as it applies to one client.
type aclBinding struct {
	own        *node[aclAccess] // nil if no topic line is for this user
	noPatterns bool
}

func (a *ACL) bind(c Client) aclBinding {
	return aclBinding{own: a.users[c.Username], noPatterns: hasWildcard(c.ID) || hasWildcard(c.Username)}
}

// refusal says why access is refused, or nothing if it is allowed.
func (a *ACL) refusal(b aclBinding, v *values, topic []byte, wanted aclAccess) string {
	if reserved(topic, wanted) {
		return "mosquitto reserves this topic"
	}
	access := accessTo(b.own, topic, v)
	if access&(wanted|aclDeny) == 0 && !b.noPatterns {
		access = accessTo(&a.patterns, topic, v)
	}
	switch {
	case access&aclDeny != 0:
		return "a line of the ACL file denies it"
	case access&wanted == 0:
		return "no line of the ACL file allows it"
	}
	return ""
}

func accessTo(tree *node[aclAccess], topic []byte, v *values) aclAccess {
	var access aclAccess
	if tree != nil {
		tree.covering(topic, v, func(line *aclAccess, how stretch) {
			if how&wildcardOverDollar == 0 {
				access |= *line
			}
		})
	}
	return access
}

// reserved reports the access that mosquitto refuses whatever the file says.
func reserved(topic []byte, wanted aclAccess) bool {
	if hasPrefix(topic, "$SYS") {
		return wanted == aclWrite && !packet.MatchTopic(bridgeState, topic)
	}
	return hasPrefix(topic, "$share")
}

var bridgeState = []byte("$SYS/broker/connection/+/state")
