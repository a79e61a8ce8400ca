package hold

import "math"

// files keeps the links of absent devices from using up the process's open files.
type files struct{ host *host }

// spare returns how many more connections the node may open; below zero if it has too many.
func (f files) spare() int {
	h := f.host
	if h.FileBudget == 0 {
		return math.MaxInt32
	}
	used := h.Gate.Registered()
	for _, g := range h.groups.all() {
		used += int(g.room.open.Load())
	}
	return h.FileBudget - used
}

// ample is spare less a tenth of the budget, so that links are not shed and restored in turn.
func (f files) ample() int { return f.spare() - f.host.FileBudget/10 }

// makeUp sheds links for a client that has logged in, if its connections have taken the node over its budget.
func (f files) makeUp() {
	const perClient = 2 // its own connection, and one to the broker
	over := min(-f.spare(), perClient)
	for _, g := range f.host.groups.all() {
		for over > 0 && g.room.shedOne(f.host.life) != nil {
			over--
			g.room.noteFull(int(g.room.open.Load()))
		}
	}
}
