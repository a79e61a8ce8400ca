package doctor

import (
	"fmt"
	"strings"

	"github.com/mqttwall/mqttwall/validate/packet"
)

// sharedConnections is how many connections a shared link may have, all under one login.
const sharedConnections = 3

// Obstacle is what keeps a broker from serving a shared link.
type Obstacle string

// The obstacles that the doctor can see.
const (
	OnePerUser        Obstacle = "one_connection_per_user"
	TooFewConnections Obstacle = "too_few_connections"
)

// SharedLink says whether a broker needs one link for all sessions, and whether it can serve one.
type SharedLink struct {
	// Needed is NeedYes, NeedNo or NeedUnknown.
	Needed Need `json:"needed"`
	// Full and Slowed are the two grounds for a need.
	Full     bool     `json:"out_of_connections"`
	Slowed   bool     `json:"slowed_by_idle_connections"`
	Obstacle Obstacle `json:"obstacle,omitempty"`
	// QueueBound is set for a broker without 5.0, whose window the link cannot widen.
	QueueBound bool `json:"queue_must_hold_fleet_burst"`
}

func (e *examination) sharedLink() SharedLink {
	s := SharedLink{Needed: NeedUnknown, Full: e.cost.Refused, Slowed: e.cost.slowed(), QueueBound: !e.limits.Speaks(packet.V5, false)}
	if s.Full || s.Slowed {
		s.Needed = NeedYes
	} else if statusOf(e.findings, idleLinks) == OK {
		s.Needed = NeedNo
	}
	// The check's publisher had a connection beside the idle ones.
	if e.limits.SkipScreening {
		s.Obstacle = OnePerUser
	} else if s.Full && e.cost.Links+1 < sharedConnections {
		s.Obstacle = TooFewConnections
	}
	return s
}

// keys are comments, since only the operator knows the topics, and whether the price is right.
func (s SharedLink) keys(withLogin bool) string {
	if s.Needed != NeedYes || s.Obstacle != "" {
		return ""
	}
	text := `# For a shared link, start from these keys, and say with rules or an acl_file what a device may do.
# links = "shared"
# shared_topics = ["cmd/#"] # must cover all that devices subscribe to
`
	if withLogin {
		text += `# username = "mqttwall" # the link's own login at the broker
# password = "..."
`
	}
	return text
}

func (r *Report) describeSharedLink() string {
	s := r.SharedLink
	switch s.Obstacle {
	case OnePerUser:
		return fmt.Sprintf("This broker cannot serve a shared link: it lets a user have one connection, and the link needs %d.", sharedConnections)
	case TooFewConnections:
		return fmt.Sprintf("This broker cannot serve a shared link: it took only %d of the %d connections that the link needs.", r.Cost.Links+1, sharedConnections)
	}
	text := r.sharedLinkNeed()
	if s.Needed == NeedYes {
		text += fmt.Sprintf("\nWith links = \"shared\", all devices together cost it at most %d connections. You give up the\n"+
			"broker's ACL for each device, since it sees only the link's login, and its view of who is connected.", sharedConnections)
	}
	if s.QueueBound {
		text += "\nIt lacks MQTT 5.0, so with a shared link its queue for one subscriber must hold the whole fleet's\nlargest burst."
	}
	return text
}

func (r *Report) sharedLinkNeed() string {
	var grounds []string
	if r.SharedLink.Full {
		grounds = append(grounds, fmt.Sprintf("it ran out of connections after %s idle ones", grouped(r.Cost.Links)))
	}
	if r.SharedLink.Slowed {
		grounds = append(grounds, "idle connections slow it badly")
	}
	switch {
	case r.SharedLink.Needed == NeedYes:
		return "This broker needs a shared link: " + strings.Join(grounds, ", and ") + "."
	case r.SharedLink.Needed == NeedNo:
		return fmt.Sprintf("This broker needs no shared link for up to %s devices. For a larger fleet, raise --links.", grouped(r.Cost.Links))
	case r.Intrusive:
		return "Whether this broker needs a shared link is unknown: the test of idle connections has no result."
	default:
		return "Whether this broker needs a shared link is unknown. To find out, examine a spare instance with\n--intrusive, and set --links to the number of your devices."
	}
}
