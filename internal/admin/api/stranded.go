package api

import (
	"fmt"
	"slices"
	"strings"
)

// maxStrandedNamed bounds the list of stranded sessions.
const maxStrandedNamed = 10

// Stranded are the sessions whose upstream is not in the config.
type Stranded struct {
	Count int `json:"count"`
	// First has the first few, in order of client id.
	First []StrandedSession `json:"first"`
}

// StrandedSession is a session with the name of the upstream that it has lost.
type StrandedSession struct {
	Name
	Upstream string `json:"upstream"`
}

// Add counts a session.
func (s *Stranded) Add(clientID, upstream string) {
	s.Count++
	place, _ := slices.BinarySearchFunc(s.First, clientID, func(listed StrandedSession, id string) int {
		return strings.Compare(listed.Exact(), id)
	})
	if place < maxStrandedNamed {
		s.First = slices.Insert(s.First[:min(len(s.First), maxStrandedNamed-1)], place, StrandedSession{NameOf(clientID), upstream})
	}
}

// Lines names the first sessions for a terminal, and counts the rest.
func (s *Stranded) Lines() (lines []string) {
	for _, session := range s.First {
		lines = append(lines, fmt.Sprintf("%.128q of upstream %q", session.Exact(), session.Upstream))
	}
	if rest := s.Count - len(s.First); rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", rest))
	}
	return lines
}
