package learn

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
)

// fewestInFleet is how many names of one shape it takes to speak for others of that shape.
const fewestInFleet = 5

// mergeClients joins what several nodes have seen of one client. The result is sorted.
func mergeClients(summaries []Summary) []*Seen {
	byWho := map[filing]*Seen{}
	for _, summary := range summaries {
		for _, seen := range summary.Clients {
			f := filing{seen.Who, seen.Tier}
			if byWho[f] == nil {
				byWho[f] = &Seen{Who: seen.Who, Tier: seen.Tier}
			}
			sum := byWho[f]
			sum.Connections += seen.Connections
			sum.FreeID, sum.UncheckedName = sum.FreeID || seen.FreeID, sum.UncheckedName || seen.UncheckedName
			for op := range operations {
				for _, t := range *seen.topics(op) {
					*sum.topics(op) = sum.topics(op).with(t)
				}
			}
		}
	}
	for _, sum := range byWho {
		sum.Publish, sum.Subscribe = sum.Publish.widened(), sum.Subscribe.widened()
	}
	return slices.SortedFunc(maps.Values(byWho), func(a, b *Seen) int { return cmp.Or(a.compare(b.Who), cmp.Compare(a.Tier, b.Tier)) })
}

func (w Who) compare(other Who) int {
	return cmp.Or(cmp.Compare(w.Cert, other.Cert), cmp.Compare(w.Username, other.Username), cmp.Compare(w.ID, other.ID))
}

// fleet is clients whose names have one shape.
type fleet []*Seen

// fleetsOf also makes one fleet of a login's many ids that have no shape in common.
func fleetsOf(clients []*Seen) (fleets []fleet) {
	byShape, loners := map[Who]fleet{}, map[Who][]Who{}
	for _, c := range clients {
		shape := c.shape()
		byShape[shape] = append(byShape[shape], c)
	}
	shapes := slices.SortedFunc(maps.Keys(byShape), Who.compare)
	for _, shape := range shapes {
		if len(byShape[shape]) < fewestInFleet {
			loners[shape.login()] = append(loners[shape.login()], shape)
		}
	}
	for _, others := range loners {
		for i := 1; len(others) > maxListed && i < len(others); i++ {
			byShape[others[0]] = append(byShape[others[0]], byShape[others[i]]...)
			delete(byShape, others[i])
		}
	}
	for _, shape := range shapes {
		if f := byShape[shape]; f != nil {
			fleets = append(fleets, f)
		}
	}
	return fleets
}

// habit is a topic, and the members of a fleet that use it, by their ascending index.
type habit struct {
	Topic
	members []int
}

type habits map[string]*habit

func (hs habits) add(t Topic, members ...int) {
	if hs[t.Pattern] == nil {
		hs[t.Pattern] = &habit{Topic: Topic{Pattern: t.Pattern}}
	}
	h := hs[t.Pattern]
	h.Uses, h.Marks, h.members = h.Uses+t.Uses, h.Marks|t.Marks, append(h.members, members...)
}

// split sorts the patterns into those that most of a fleet use, and the others.
func (hs habits) split(fleetSize int) (common, rare []string) {
	for _, pattern := range slices.Sorted(maps.Keys(hs)) {
		if 2*len(hs[pattern].members) > fleetSize {
			common = append(common, pattern)
		} else {
			rare = append(rare, pattern)
		}
	}
	return common, rare
}

func (f fleet) habits(op operation, perClient bool) habits {
	raw, hs := habits{}, habits{}
	for i, c := range f {
		for _, t := range *c.topics(op) {
			raw.add(t, i)
		}
	}
	common, _ := raw.split(len(f))
	for i, c := range f {
		for _, t := range *c.topics(op) {
			// For the client 1, site/{client_id}/phase/1 has turned into site/{client_id}/phase/{client_id}.
			if hasPlaceholder(t.Pattern) && !slices.Contains(common, t.Pattern) {
				own := c.spell(t.Pattern)
				if at := slices.IndexFunc(common, func(usual string) bool { return c.spell(usual) == own }); at >= 0 && !hasPlaceholder(own) {
					t.Pattern = common[at]
				}
			}
			hs.add(t, i)
		}
	}
	if !perClient {
		hs.pool(len(f))
	}
	return hs
}

func (w Who) spell(pattern string) string {
	return fill(fill(fill(pattern, idPlaceholder, w.ID), userPlaceholder, w.Username), certPlaceholder, w.Cert)
}

// pool puts a + in each level that varies from client to client.
func (hs habits) pool(fleetSize int) {
	_, rare := hs.split(fleetSize)
	for i, wide := range widen(rare, func(i int) int { return hs[rare[i]].members[0] }) {
		if h := hs[rare[i]]; wide != h.Pattern {
			delete(hs, h.Pattern)
			hs.add(Topic{wide, h.Uses, h.Marks | Pooled}, h.members...)
		}
	}
}

// grants gives each topic to the members that use it, so that one odd client widens nothing for the others.
func (f fleet) grants(perClient bool) (grants []*grant) {
	byMembers := map[string]*grant{}
	for op := range operations {
		hs := f.habits(op, perClient)
		for _, pattern := range slices.Sorted(maps.Keys(hs)) {
			members := slices.Compact(slices.Sorted(slices.Values(hs[pattern].members)))
			var key []byte
			for _, i := range members {
				key = binary.AppendUvarint(key, uint64(i))
			}
			g := byMembers[string(key)]
			if g == nil {
				g = new(grant)
				for _, i := range members {
					g.members = append(g.members, f[i])
				}
				byMembers[string(key)], grants = g, append(grants, g)
			}
			g.topics[op] = g.topics[op].with(hs[pattern].Topic)
		}
	}
	if idle := slices.DeleteFunc(slices.Clone(f), func(c *Seen) bool { return len(c.Publish)+len(c.Subscribe) > 0 }); len(idle) > 0 {
		grants = append(grants, &grant{members: idle})
	}
	return grants
}
