package lenient

import "slices"

// chooseMembers returns, for each shared filter that matches m, the session that gets it.
func (b *Core) chooseMembers(m message) map[string]*session {
	groups := map[string][]*session{}
	for _, s := range b.sessions {
		for _, sub := range s.subscriptions {
			if matches, shared := sub.takes(s, m); matches && shared && !b.DeadShares {
				groups[string(sub.Filter)] = append(groups[string(sub.Filter)], s)
			}
		}
	}
	chosen := map[string]*session{}
	for filter, members := range groups {
		chosen[filter] = b.chooseMember(filter, members)
	}
	return chosen
}

// chooseMember picks one of members, which come oldest first.
func (b *Core) chooseMember(filter string, members []*session) *session {
	connected := slices.DeleteFunc(slices.Clone(members), func(s *session) bool { return s.conn == nil })
	if !b.ShareAmongConnected || len(connected) == 0 {
		return members[0]
	}
	turn := b.turns[filter]
	b.turns[filter]++
	return connected[turn%len(connected)]
}
