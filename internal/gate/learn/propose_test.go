package learn_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

func seeded() dice { return dice{rand.New(rand.NewPCG(1, 2))} }

func meter(i int) rules.Client { return user(fmt.Sprint("meter-", i), "meters") }

func reportsPower(i int) visit { return publishes(meter(i), fmt.Sprintf("site/meter-%d/power", i)) }

func TestTenThousandMetersGiveOneRule(t *testing.T) {
	o := learnFrom(t, fleetOf(10_000, reportsPower)...)
	o.hasOneRule()
	o.mustSay(`topics = ["site/{client_id}/power"]`, "Seen from 10,000 clients", "RISK: Nothing in mqttwall ties client ids to logins")
	o.allows(reportsPower(10_001))
	o.refuses(
		publishes(meter(1), "site/meter-2/power"), publishes(meter(1), "site/meter-1/other"), subscribes(meter(1), "site/meter-1/power"),
		visit{Client: user("pump-1", "meters")}, visit{Client: user("meter-1", "")},
	)
}

func TestTheMostTrustedNameBecomesThePlaceholder(t *testing.T) {
	for want, client := range map[string]func(name string) rules.Client{
		"{username}": func(name string) rules.Client { return user(name, name) },
		"{cert_cn}": func(name string) rules.Client {
			return rules.Client{ID: name, Cert: &rules.Certificate{CommonName: name}}
		},
		"{client_id}": func(name string) rules.Client { return rules.Client{ID: name, Username: "u", Listener: "tied"} },
	} {
		o := learnFrom(t, fleetOf(6, func(i int) visit { return publishes(client(fmt.Sprint("m", i)), fmt.Sprintf("site/of-m%d/power", i)) })...)
		if o.mustSay(`"site/of-` + want + `/power"`); o.says("RISK:") {
			t.Errorf("a false alarm in:\n%s", o.text)
		}
	}
}

func TestFleetsOfSeveralKindsKeepTheirOwnTopics(t *testing.T) {
	device := func(i int) rules.Client { return user(fmt.Sprint("dev-", i), "field") }
	pump := func(i int) rules.Client { return user(fmt.Sprintf("hall%d-pump-%d", i%3, i), "meters") }
	o := learnFrom(t, slices.Concat(
		fleetOf(100, reportsPower),
		fleetOf(20, func(i int) visit { return subscribes(pump(i), "cmd/"+pump(i).ID+"/#", "$share/pumps/jobs/+") }),
		fleetOf(20, func(i int) visit { return publishes(device(i), []string{"gas/", "water/"}[i%2]+device(i).ID) }),
		[]visit{publishes(user("kitchen", "home"), "room/kitchen"), publishes(user("garage", "home"), "room/garage")},
	)...)
	o.mustSay(`client_ids = ["hall*-pump-*"]`, `client_ids = ["garage", "kitchen"]`)
	o.refuses(
		publishes(pump(1), "site/"+pump(1).ID+"/power"), subscribes(meter(1), "jobs/+"), subscribes(pump(1), "cmd/#"),
		publishes(device(1), "water/dev-3"), publishes(user("garage", "home"), "room/kitchen"),
	)
}

func TestAnIDThatIsOnlyPartlyInTheTopic(t *testing.T) {
	visits, l := fleetOf(200, func(i int) visit { return publishes(meter(i), fmt.Sprintf("site/%d/power", i)) }), newLearner()
	for _, v := range visits {
		v.teach(l)
	}
	o := propose(t, false, l)
	o.allows(visits...)
	o.hasOneRule()
	o.mustSay(`topics = ["site/+/power"]`, "each can use the topics of the others. --per-client")

	o = propose(t, true, l)
	o.allows(visits...)
	o.refuses(publishes(meter(17), "site/18/power"))
}

func TestAnIDThatALevelEqualsByChanceGetsNoRuleOfItsOwn(t *testing.T) {
	learnFrom(t, fleetOf(20, func(i int) visit { return publishes(user(fmt.Sprint(i), "u"), fmt.Sprintf("site/%d/phase/1", i)) })...).hasOneRule()
}

func TestRandomIDsOfOneUser(t *testing.T) {
	d := seeded()
	for name, id := range map[string]func() string{
		"hex": func() string { return "mqttjs_" + d.hex()[:8] },
		"uuid": func() string {
			h := d.hex() + d.hex()
			return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
		},
		"letters": d.word,
		"none":    func() string { return "" },
	} {
		t.Run(name, func(t *testing.T) {
			run := func(int) visit { return subscribes(user(id(), "app"), "news", "reply/"+d.hex()) }
			o := learnFrom(t, fleetOf(300, run)...)
			o.hasOneRule()
			o.allows(fleetOf(100, run)...)
			o.refuses(subscribes(user(id(), "other"), "news"), subscribes(user(id(), "app"), "#"))
		})
	}
	learnFrom(t, subscribes(user("mqttjs_3fa9c21b", "app"), "news")).allows(subscribes(user("mqttjs_77e0d1aa", "app"), "news"))
}

func TestRequestIDsAndTimesBecomeWildcards(t *testing.T) {
	d := seeded()
	topics := func(i, day int) []string {
		id := meter(i).ID
		return []string{
			"rpc/" + id + "/" + d.hex() + "/" + d.hex(), fmt.Sprint("at/", id, "/", 1_790_000_000+d.IntN(1e6)),
			fmt.Sprintf("log/%s/2026-12-%d", id, day), fmt.Sprintf("day/%s/2026/12/%d/sum", id, day),
		}
	}
	o := learnFrom(t, fleetOf(60, func(n int) visit { return publishes(meter(n%6), topics(n%6, 30)...) })...)
	o.hasOneRule()
	o.allows(publishes(meter(1), topics(1, 31)...))
	for _, topic := range topics(2, 30) {
		o.refuses(publishes(meter(1), topic))
	}
}

func TestOneOddMemberWidensNothingForItsFleet(t *testing.T) {
	d, odd := seeded(), subscribes(meter(7), "#")
	odd.publish = []string{"site/meter-7/power"}
	for range 5000 {
		odd.publish = append(odd.publish, "junk/"+d.word()+"/"+d.word()+"/"+d.word())
	}
	o := learnFrom(t, append(fleetOf(100, reportsPower), odd)...)
	o.mustSay(`RISK: With "#", these clients can read the messages of all others.`, `LIMIT: There were too many topics to keep apart, so with "junk/#"`)
	o.refuses(subscribes(meter(8), "#"), publishes(meter(8), "junk/a/b/c"), publishes(meter(7), "site/meter-8/power"))
}

func TestLoginsAreNotJoinedWhereIDsDecide(t *testing.T) {
	o := learnFrom(t, fleetOf(20, func(i int) visit {
		kind := []string{"meter", "pump"}[i%2]
		return publishes(user(fmt.Sprint(kind, "-", i), kind+"s"), fmt.Sprint("state/", kind, "-", i))
	})...)
	o.refuses(publishes(user("pump-1", "meters"), "state/pump-1"))
}

func TestAClientsTextIsNoPattern(t *testing.T) {
	o := learnFrom(t, publishes(user("a*", `b\*`), "x/*", "y/{username}/z", "\"\n"), publishes(user("bad\xffid", "u"), "y/\xff"))
	o.refuses(visit{Client: user("ab", `b\*`)}, visit{Client: user("a*", `b\c`)}, publishes(user("a*", `b\*`), "x/y"), visit{Client: user("good", "u")})
	o.mustSay(`held text that a rule cannot spell out, so the rule has "y/+/z" in its place`)
}

func TestDeliveriesStandInForASubscriptionUntilItIsSeen(t *testing.T) {
	const doubt = "only deliveries were seen"
	v := visit{Client: user("panel", ""), receive: []string{"alarm/fire"}}
	learnFrom(t, v).mustSay(doubt, "no user name or certificate")
	for _, filter := range []string{"alarm/+", "alarm/fire"} {
		if v.subscribe = []string{filter}; learnFrom(t, v).says(doubt) {
			t.Errorf("the doubt remains after a subscription to %s", filter)
		}
	}
}

func TestOnlyFiltersThatAreSurelyGrantedCount(t *testing.T) {
	l, v := newLearner(), visit{Client: user("c", "u")}
	conn := v.teach(l)
	conn.Subscribed([][]byte{[]byte("refused"), []byte("granted")}, []packet.Code{packet.NotAuthorized, packet.Success})
	conn.MissedFilters(5001)

	o := propose(t, false, l)
	o.mustSay(`topics = ["granted"]`, `LIMIT: Node "one" missed 5,001 filters`)
}

func TestARuleThatIsWiderThanItsEvidenceSaysSo(t *testing.T) {
	own := func(name string) rules.Client { return user(name, name) }
	meters := fleetOf(20, func(i int) visit {
		return publishes(own(fmt.Sprint("meter-", i)), fmt.Sprintf("site/meter-%d/power", i))
	})
	learnFrom(t, append(meters, publishes(own("meter-7"), "site/2026-01-01/power"))...).
		mustSay(`RISK: With "site/+/power", these clients can write to topics that other clients publish on`)
	learnFrom(t, append(meters, publishes(own("meter-7"), "site/meter-8/power"))...).mustSay(`RISK: "site/meter-8/power" names another client`)
	learnFrom(t, fleetOf(200, func(i int) visit {
		tenant := []string{"acme", "globex"}[i%2]
		return publishes(user(fmt.Sprint("meter-", i), tenant), fmt.Sprintf("%s/%d/power", tenant, i))
	})...).mustSay("each can use the topics of the others")
	learnFrom(t, fleetOf(6, func(i int) visit {
		name := fmt.Sprintf("%08x", uint32(i)*0x1f3a5b77)
		return subscribes(rules.Client{ID: name, Cert: &rules.Certificate{CommonName: name}}, "firmware/keys")
	})...).mustSay("this rule is for every certificate")
	learnFrom(t, fleetOf(6, func(i int) visit { return publishes(own(fmt.Sprint("s", i)), "valve") })...).mustSay("so short that it may match others")
}
