package session

import "github.com/mqttwall/mqttwall/validate/packet"

// Vet says what a candidate must show before the node that owns a session is
// asked to give it up. It returns a refusal, or a CONNECT that the broker must
// accept first, or neither.
func (s *Session) Vet(c Candidate) (refusal *Cause, trial *packet.Connect) {
	asking := &candidate{Candidate: c, login: newLogin(c.Connect)}
	switch {
	case !s.mayTry(asking):
		return causeOtherOwner, nil
	case !s.exists || s.login == nil || asking.login.equal(s.login):
		return nil, nil
	}
	connect := asking.login.connect(c.SideID, forScreening, &s.settings)
	if s.settings.Broker.SkipScreening || s.record.SkipScreening {
		connect = asking.login.connect(s.clientID, forLink, &s.settings)
	}
	return nil, &connect
}
