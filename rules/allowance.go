package rules

// Allowance is the work that the payload tests of one decision may do. It is counted in steps, each
// of which stands for about 100 ns. A nil Allowance sets no limit.
type Allowance struct{ Steps int64 }

// Spend takes steps before they are done, and reports whether they were there.
func (a *Allowance) Spend(steps int64) bool {
	if a == nil {
		return true
	}
	a.Steps -= steps
	return a.Steps >= 0
}

// Exceeded reports whether a test wanted more steps than there were.
func (a *Allowance) Exceeded() bool { return a != nil && a.Steps < 0 }

// TestsPayloads reports whether a rule on any of ops has UnlessPayload. If none has, no decision
// on them spends an [Allowance].
func (p *Policy) TestsPayloads(ops Operation) bool { return p.testsPayloads&ops != 0 }

// HeedsPayloads reports whether a rule on any of ops looks at a payload, if only at its size. If
// none does, two messages that differ in nothing else get the same [Decision].
func (p *Policy) HeedsPayloads(ops Operation) bool { return p.heedsPayloads&ops != 0 }

// testPayload runs the rule's test. Its result means nothing once a is exceeded.
func (r *Rule) testPayload(payload []byte, a *Allowance) error {
	switch {
	case a == nil:
		return r.UnlessPayload(payload)
	case a.Exceeded() || r.UnlessPayloadWithin == nil:
		a.Steps = -1
		return nil
	}
	return r.UnlessPayloadWithin(payload, a)
}
