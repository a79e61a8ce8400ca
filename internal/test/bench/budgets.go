package bench

import "fmt"

// allBudgets names all of budgetRows.
const allBudgets = "budgets"

// The goals of every overload, in MiB and ms.
const (
	memoryGoal    = 512
	roundTripGoal = 50
)

func budgetRow(name, title string, o overload) row {
	const side = string(mqttwall)
	r := row{name: "budget-" + name, title: title, repeats: 1, goals: []goal{
		{figure: ranToItsEnd, of: side, atLeast: 1},
		{figure: peakMemory, of: side, atMost: memoryGoal},
		{figure: worstTrip(relayedPath), of: side, atMost: roundTripGoal},
		{figure: worstTrip(heldPath), of: side, atMost: roundTripGoal},
	}}
	r.sides = append(r.sides, wall(side, o.run))
	return r
}

func sessionsWith(key string) setup { return setup{config: fmt.Sprintf("[sessions]\n%s\n", key)} }

func budgetRows() []row {
	logins := budgetRow("logins", "5,000 held devices with passwords return at once", overload{prepare: writeUsers, load: returnAtOnce})
	logins.goals = append(logins.goals, goal{figure: allReturned, of: string(mqttwall), atMost: 15})
	return []row{
		budgetRow("unfinished", "60 clients stop one byte short of a 16 MiB PUBLISH", overload{load: unfinished}),
		budgetRow("fanout", "eight 64 KiB messages to 2,000 absent devices", overload{load: fanOut}),
		budgetRow("fanout-limit", "the same under max_total_bytes = 256MiB",
			overload{load: fanOut, setup: sessionsWith(`max_total_bytes = "256MiB"`)}),
		budgetRow("overflow", "27,000 messages a second to an absent device, with max_messages = 1000",
			overload{load: overflow, setup: sessionsWith("max_messages = 1000")}),
		budgetRow("files", "1,000 absent devices under a limit of 1,024 open files", overload{prepare: limitFiles, load: exhaustFiles}),
		budgetRow("schema", "a valid payload of 450 bytes under a recursive oneOf schema", schemaOverload(expressionSchema, nestedExpression)),
		budgetRow("array", "an array of 254 KiB of numbers under a schema", schemaOverload(numbersSchema, manyNumbers)),
		budgetRow("filters", "5,000 retained messages to a session with 9,999 filters", overload{load: manyFilters}),
		budgetRow("audit", "a reload and a stop while nobody reads the audit log", overload{prepare: pipeAudit, load: fillAuditAndReload, finish: timeStop}),
		budgetRow("unread-relayed", "60 relayed subscribers stop reading, and are sent two 16 MiB messages", overload{load: relayedPath.unread}),
		budgetRow("unread-held", "the same with held subscribers", overload{load: heldPath.unread}),
		budgetRow("large-relayed", "60 relayed clients each send a 16 MiB message at once", overload{load: relayedPath.largeMessages}),
		budgetRow("large-held", "the same with held clients", overload{load: heldPath.largeMessages}),
		budgetRow("unacknowledged", "2,000 devices acknowledge none of a backlog of sixteen 64 KiB messages", overload{load: unacknowledged}),
		budgetRow("connects", "5,000 connections send most of a 256 KiB CONNECT", overload{load: unfinishedConnects}),
		logins,
		budgetRow("guesses", "20,000 wrong passwords", overload{prepare: writeUsers, load: guessPasswords}),
	}
}
