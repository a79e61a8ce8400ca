// Package rules decides what an MQTT client may do: connect, publish,
// subscribe and receive.
//
// [New] compiles an ordered list of rules into a [Policy]. [Policy.For] binds
// it to one client, and the [Binding] answers for that client's packets. The
// first rule that matches wins. A decision allocates nothing, and its cost
// follows the depth of the topic, not the number of rules.
//
// The package does no I/O and reads no clock. A Policy and its Bindings never
// change, so any goroutine may use them.
package rules
