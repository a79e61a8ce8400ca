package hold

import (
	"context"

	"github.com/mqttwall/mqttwall/internal/budget"
	"github.com/mqttwall/mqttwall/internal/observe/audit"
)

// files keeps the links of absent devices from using up the process's open files.
type files struct{ host *host }

// ample is the spare files less a tenth of all, so that links are not shed and restored in turn.
func (f files) ample() int {
	return f.host.Connections.SpareLinks() - f.host.Connections.Use().MaxFiles/10
}

// makeUp sheds up to n links, if clients that have logged in need their files.
func (f files) makeUp(n int) {
	for n > 0 && f.host.Connections.SpareLinks() < 0 && f.shedOne(f.host.life) {
		n--
	}
}

func (f files) shedOne(ctx context.Context) bool {
	for _, g := range f.host.groups.all() {
		if a := g.room.shedOne(ctx); a != nil {
			a.inspect(a.auditOutOfFiles)
			return true
		}
	}
	return false
}

// take finds a file for the link of an absent device. One that has messages for the broker may take
// that of one that has none.
func (f files) take(ctx context.Context, hasMessages bool) bool {
	return f.host.Connections.TakeLink() || hasMessages && f.shedOne(ctx) && f.host.Connections.TakeLink()
}

func (a *actor) auditOutOfFiles() {
	owner, _ := a.machine.Owner()
	a.host.Gate.NewLink(owner).Record(audit.Record{
		Event: audit.Session, Rule: budget.FilesRule,
		Detail: "The node has no open file to spare for the link of this absent device. Raise the process's limit on open files.",
	})
}

// countLink counts the link while there is no device, whose place includes a file for it.
func (a *actor) countLink() {
	alone := len(a.endpoints) > 0 && a.device() == nil
	if alone && !a.linkCounted {
		a.host.Connections.CountLinks(+1)
	} else if !alone && a.linkCounted {
		a.host.Connections.CountLinks(-1)
	}
	a.linkCounted = alone
}
