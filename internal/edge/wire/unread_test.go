package wire

import (
	"strings"
	"testing"
	"time"
)

func (r rig) awaitAllRead(c *Conn) {
	r.Helper()
	for giveUp := time.Now().Add(patience); c.Unread(); time.Sleep(time.Millisecond) {
		if time.Now().After(giveUp) {
			r.Fatal("something stays unread")
		}
	}
}

func TestNoByteIsEverBetweenUnreadAndReceived(t *testing.T) {
	eachKind(t, Options{}, func(r rig) {
		entered, proceed := make(chan struct{}, 1), make(chan struct{}, 1)
		c, _, far := r.attach("", func(_ *Conn, data []byte) int {
			entered <- struct{}{}
			<-proceed
			return len(data)
		})
		c.Resume()
		for round := range 100 {
			r.awaitAllRead(c)
			r.send(far, "x")
			for !c.Unread() { // on its way through the kernel
				if len(entered) > 0 && !c.Unread() {
					r.Errorf("round %d: Received is running, and nothing is unread", round)
					break
				}
			}
			for asked := 0; asked == 0 || len(entered) == 0; asked++ {
				if !c.Unread() {
					r.Errorf("round %d: the byte went out of sight", round)
					break
				}
			}
			await(r.T, entered)
			if !c.Unread() {
				r.Errorf("round %d: Received has not returned, and nothing is unread", round)
			}
			proceed <- struct{}{}
		}
	})
}

func TestWhatWaitsForResumeIsUnread(t *testing.T) {
	eachKind(t, Options{}, func(r rig) {
		offered := make(chan string, 8)
		c, h, far := r.attach("pending", func(_ *Conn, data []byte) int {
			offered <- string(data)
			return 0
		})
		requireUnread := func(what string) {
			for giveUp := time.Now().Add(patience); !c.Unread(); time.Sleep(time.Millisecond) {
				if time.Now().After(giveUp) {
					r.Fatal(what, "is not unread")
				}
			}
		}
		requireUnread("what was pending")
		c.Resume()
		await(r.T, offered)
		r.awaitAllRead(c) // though nothing was consumed

		c.Pause()
		r.send(far, "more")
		requireUnread("what came in a pause")
		c.Resume()
		for !strings.HasSuffix(await(r.T, offered), "more") {
			continue
		}
		r.awaitAllRead(c)

		c.Pause()
		must(r.T, far.Close())
		requireUnread("the close")
		c.Resume()
		_ = await(r.T, h.closed) // a reset will do as well
		r.awaitAllRead(c)
	})
}

func TestAStallIsNotABlockedWrite(t *testing.T) {
	eachKind(t, Options{}, func(r rig) {
		c, _, _ := r.attach("", echo)
		c.mu.Lock()
		c.deadline = Now().Add(-time.Minute)
		c.mu.Unlock()
		c.expire()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.aborted {
			r.Error("the peer had no time after the stall")
		}
	})
}
