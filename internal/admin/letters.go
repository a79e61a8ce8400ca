package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/session"
	"github.com/mqttwall/mqttwall/internal/session/queue"
	"github.com/mqttwall/mqttwall/internal/store"
)

// letterBatch is the most rows at a time. The store gives fewer if they are large.
const letterBatch = 256

// damagedLetter stands in for a row that cannot be read, so that it hides no other and can be deleted.
var damagedLetter = &session.DeadLetter{Cause: "damaged", Message: new(queue.Message)}

func letterID(id store.DeadLetterID) string { return fmt.Sprintf("%d-%d", id.Session, id.Key) }

func parseLetterID(text string) (store.DeadLetterID, bool) {
	left, right, _ := strings.Cut(text, "-")
	sessionID, errLeft := strconv.ParseUint(left, 10, 63)
	key, errRight := strconv.ParseUint(right, 10, 63)
	return store.DeadLetterID{Session: store.SessionID(sessionID), Key: key}, errLeft == nil && errRight == nil
}

func letterOf(id store.DeadLetterID, l *session.DeadLetter) api.DeadLetter {
	return api.DeadLetter{
		ID: letterID(id), Envelope: envelopeOf(l.ClientID, l.Message),
		Username: l.Username, Upstream: l.Upstream, Time: l.Time.UTC(), Cause: l.Cause, Code: uint8(l.Code),
	}
}

// walkLetters calls visit for the dead letters behind after, while it returns true.
func (s *Server) walkLetters(ctx context.Context, after store.DeadLetterID, visit func(store.DeadLetterID, *session.DeadLetter) bool) error {
	for {
		rows, err := s.node.Store.DeadLetters(ctx, after, letterBatch)
		if err != nil || len(rows) == 0 {
			return err
		}
		for _, row := range rows {
			after = row.DeadLetterID
			letter, err := session.DecodeDeadLetter(row.Value)
			if err != nil {
				letter = damagedLetter
			}
			if !visit(after, letter) {
				return nil
			}
		}
	}
}

func (s *Server) listLetters(c *call) (page api.Page[api.DeadLetter], err error) {
	w, err := c.window()
	if err != nil {
		return page, err
	}
	after, ok := parseLetterID(w.after)
	if !ok && w.after != "" {
		return page, errBadCursor
	}
	page.Items = []api.DeadLetter{}
	scanned, text := 0, 0
	err = s.walkLetters(c.ctx(), after, func(id store.DeadLetterID, letter *session.DeadLetter) bool {
		if w.match(letter.ClientID) {
			page.Items = append(page.Items, letterOf(id, letter))
			text += len(letter.ClientID) + len(letter.Username) + len(letter.Message.Topic)
		}
		if scanned++; scanned == maxScan || len(page.Items) == w.limit || text >= maxPageText {
			page.Next = cursor(letterID(id))
		}
		return page.Next == ""
	})
	return page, err
}

func (s *Server) exportLetters(c *call) error {
	w, err := c.window()
	if err != nil {
		return err
	}
	c.audit("export_dead_letters", "", "The operator exported dead letters.")
	out := c.export()
	var writeErr error
	err = s.walkLetters(c.ctx(), store.DeadLetterID{}, func(id store.DeadLetterID, letter *session.DeadLetter) bool {
		if w.match(letter.ClientID) {
			writeErr = writeLine(out, letterOf(id, letter), letter.Message)
		}
		return writeErr == nil
	})
	if writeErr != nil {
		return writeErr
	}
	return err
}

func (s *Server) retryLetters(c *call) (api.Done, error) {
	return s.changeLetters(c, "retry_dead_letter", "The operator queued a dead letter for the broker again.", s.node.Sessions.Retry)
}

func (s *Server) deleteLetters(c *call) (api.Done, error) {
	return s.changeLetters(c, "delete_dead_letter", "The operator deleted a dead letter.", func(ctx context.Context, id store.DeadLetterID) error {
		return s.node.Store.RemoveDeadLetters(ctx, []store.DeadLetterID{id})
	})
}

// changeLetters keeps the order of the ids, and stops at the first that fails.
func (s *Server) changeLetters(c *call, action, detail string, change func(context.Context, store.DeadLetterID) error) (done api.Done, err error) {
	ids, err := c.letterIDs()
	if err != nil {
		return done, err
	}
	// Otherwise two retries of one letter could both queue it.
	s.letters.Lock()
	defer s.letters.Unlock()
	for _, id := range ids {
		letter, err := s.node.Sessions.DeadLetter(c.ctx(), id)
		if errors.Is(err, session.ErrDamagedLetter) {
			letter, err = damagedLetter, nil
		}
		if err == nil {
			err = c.changeSession(action, letter.ClientID, detail, func(ctx context.Context, _ string) error { return change(ctx, id) })
		}
		if err != nil {
			return done, fmt.Errorf("dead letter %s, after %d done: %w", letterID(id), done.Count, err)
		}
		done.Count++
	}
	return done, nil
}

func (c *call) letterIDs() (ids []store.DeadLetterID, err error) {
	if n := len(c.params["id"]); n == 0 || n > api.MaxLimit {
		return nil, badRequest("give the parameter id from 1 to %d times", api.MaxLimit)
	}
	for _, text := range c.params["id"] {
		id, ok := parseLetterID(text)
		if !ok {
			return nil, badRequest("%q is not the id of a dead letter, such as 7-1", text)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
