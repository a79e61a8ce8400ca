package admin

import (
	"fmt"
	"time"

	"github.com/mqttwall/mqttwall/internal/admin/api"
	"github.com/mqttwall/mqttwall/internal/gate/guard"
)

func (s *Server) listBlocks(c *call) (page api.Page[api.Block], err error) {
	w, err := c.window()
	if err != nil {
		return page, err
	}
	return pageOf(mapped(s.node.Gate.Blocks.List(), api.BlockOf), w, func(b *api.Block) string { return string(b.Kind) + " " + b.Value }), nil
}

func (c *call) block() guard.Block {
	return guard.Block{
		Kind: guard.BlockKind(c.params.Get("kind")), Value: c.params.Get("value"), Note: c.params.Get("note"),
		Since: time.Now().UTC().Truncate(time.Second),
	}
}

func (c *call) auditBlock(action, verb string, b guard.Block) {
	clientID := ""
	if b.Kind == guard.BlockClientID {
		clientID = b.Value
	}
	c.audit(action, clientID, fmt.Sprintf("The operator %s the %s %q.", verb, b.Kind, b.Value))
}

// addBlock, like liftBlock, finishes though its caller leaves, so that store, gate and audit log agree.
func (s *Server) addBlock(c *call) (api.Blocked, error) {
	block := c.block()
	ended, err := s.node.Blocks.Add(s.ctx, block)
	if err == nil {
		c.auditBlock("block", "blocked", block)
	}
	return api.Blocked{Connections: ended.Connections, Sessions: ended.Sessions}, err
}

func (s *Server) liftBlock(c *call) (api.Done, error) {
	block := c.block()
	err := s.node.Blocks.Lift(s.ctx, block)
	if err == nil {
		c.auditBlock("lift_block", "lifted the block on", block)
	}
	return api.Done{Count: 1}, err
}
