// Package learn keeps a bounded summary of who publishes and subscribes where, and proposes the
// rules that allow it.
//
// A [Learner] runs in the node. It turns each topic into a pattern of the rules' language at once,
// and where it reaches a limit it widens what it has, so that all it has seen stays allowed.
// [Propose] runs in the command, on the [Summary] of each node.
package learn
