package differential_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// links is the upstream's key of that name.
type links string

const (
	ownLinks   links = "own"
	sharedLink links = "shared"

	// linkUser is the shared link's login.
	linkUser = "mqttwall"
)

var onlyLinks links

func init() {
	flag.Func("links", "run every scenario on this `kind` of link: own or shared", func(name string) error {
		if links(name) != ownLinks && links(name) != sharedLink {
			return fmt.Errorf("there is no kind of link %q", name)
		}
		onlyLinks = links(name)
		return nil
	})
}

// linksFor saves time by default: the brokers take turns to run a fleet and a set of faults on a shared link.
func linksFor(turn uint64) []links {
	switch {
	case onlyLinks != "":
		return []links{onlyLinks}
	case turn%3 == 0:
		return []links{ownLinks, sharedLink}
	}
	return []links{ownLinks}
}

// keepsOut reports whether a client is refused with its expired token. On a shared link, an accepted
// login speaks for the same login for five seconds. So there the client tries its first token, until
// that has passed: a run then waits once, and not for each token.
func (w *world) keepsOut(c *client, expired string) bool {
	if w.links != sharedLink {
		return w.visit(c, expired) != nil
	}
	return poll(*patience, func() bool { return isRefusal(w.visit(c, firstToken)) })
}

// withLinks wraps config, which may have further keys of the upstream and then tables.
func (w *world) withLinks(config string) string {
	if w.links == ownLinks {
		return config
	}
	return fmt.Sprintf("links = 'shared'\nshared_topics = ['%s']\nusername = %q\npassword = %q\n%s\n[policy]\ndefault = 'allow'\n",
		strings.Join(w.sharedTopics(), "', '"), linkUser, w.passwords[linkUser], config)
}

// sharedTopics has all below the first level of each filter that goes through mqttwall.
func (w *world) sharedTopics() []string {
	topics := map[string]bool{}
	for _, c := range w.clients {
		if c.besideBroker {
			continue
		}
		for _, filter := range c.filters() {
			if _, inner, shared := packet.SplitShared([]byte(filter)); shared {
				filter = string(inner)
			}
			first, _, _ := strings.Cut(filter, "/")
			topics[first+"/#"] = true
		}
	}
	return slices.Sorted(maps.Keys(topics))
}
