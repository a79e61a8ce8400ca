package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqttwall/mqttwall/internal/session/notice"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/session/row"
	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/rules"
	"github.com/mqttwall/mqttwall/validate/packet"
)

// DeadLetter is a message that was acknowledged to a device and could not be given to the broker.
type DeadLetter struct {
	ClientID string    `json:"client_id"`
	Username string    `json:"username,omitempty"`
	Upstream string    `json:"upstream,omitempty"`
	Time     time.Time `json:"time"`
	// Holder is whom the client's certificate named, if it showed one.
	Holder *rules.Certificate `json:"holder,omitempty"`
	// Cause is the name of the notice that it was audited with.
	Cause string `json:"cause"`
	// Code is the broker's reason code, if it gave one.
	Code packet.Code `json:"code,omitempty"`
	Row  []byte      `json:"message"`

	Message *queue.Message `json:"-"`
}

// ErrDamagedLetter is wrapped with why a dead letter cannot be read.
var ErrDamagedLetter = errors.New("the dead letter is damaged")

// DecodeDeadLetter reads a row of the DeadLetters table.
func DecodeDeadLetter(value []byte) (*DeadLetter, error) {
	letter := new(DeadLetter)
	err := json.Unmarshal(value, letter)
	if err == nil {
		letter.Message, err = queue.DecodeMessage(letter.Row)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamagedLetter, err)
	}
	return letter, nil
}

func (s *Session) deadLetter(m *queue.Message, cause *notice.Cause, code packet.Code) {
	if m.Unreadable() {
		s.out.Note(notice.Unreadable)
		return
	}
	*s.deadLetters.Edit()++
	owner, key := s.record.Get().Client, s.deadLetters.Get()
	s.out.Put(store.DeadLetters, key, row.JSON(&DeadLetter{
		ClientID: s.clientID, Username: owner.Username, Upstream: owner.Upstream, Holder: holderOf(owner.Cert),
		Time: s.clock.Now(), Cause: cause.Name, Code: code, Row: m.Row(),
	}))
	s.out.NoteMany(cause, m.Topic, 1, code)
	// A queue that is wound up was within its own limits, and is kept whole.
	if limit := uint64(s.settings.MaxDeadLetters); cause != notice.NoLink && key > limit {
		s.out.Delete(store.DeadLetters, key-limit)
		s.out.Note(notice.DeadLetterLimit)
	}
}

// Retry queues a dead letter's message for the broker again, under no name but its sender's.
func (s *Session) Retry(now time.Time, letter *DeadLetter) error {
	s.clock.Set(now)
	switch owner, exists := s.Owner(); {
	case !exists || s.credentials.value == nil:
		return errors.New("the client has no session that can log in; it must connect first")
	case !sameOwner(rules.Client{Username: letter.Username, Cert: letter.Holder}, owner):
		return errors.New("the client id now belongs to another user name or certificate")
	case letter.Upstream != owner.Upstream && !slices.Contains(s.record.Get().FormerUpstreams, letter.Upstream):
		return fmt.Errorf("it was for the upstream %q, and the session is now on another", letter.Upstream)
	case s.storeFull || s.toBroker.Full():
		return errors.New("the queue toward the broker is full")
	}
	s.queueForBroker(letter.Message)
	s.link.Unpause()
	return nil
}
