package rules_test

import (
	"fmt"
	"log"

	"github.com/mqttwall/mqttwall/rules"
)

func Example() {
	policy, err := rules.New(rules.Config{
		DefaultDeny: true,
		Rules: []rules.Rule{{
			Name:    "own-topics",
			Action:  rules.Allow,
			On:      rules.Connect | rules.Publish | rules.Subscribe,
			Clients: rules.Group{ClientIDs: []string{"meter-*"}},
			Topics:  []string{"meters/{client_id}/#"},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}

	meter := policy.For(rules.Client{ID: "meter-7"})
	for _, topic := range []string{"meters/meter-7/power", "meters/meter-8/power"} {
		d := meter.Publish(rules.Message{Topic: []byte(topic)})
		fmt.Println(topic, d.Allowed, d.Rule)
	}
	// Output:
	// meters/meter-7/power true own-topics
	// meters/meter-8/power false default
}
