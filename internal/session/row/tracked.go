package row

// Tracked is a stored value that knows whether it has changed. Get returns a copy, so the only way
// to change it is Edit, and nobody has to remember to mark it.
type Tracked[T any] struct {
	value   T
	changed bool
}

// Restored returns a value that was read from the store.
func Restored[T any](value T) Tracked[T] { return Tracked[T]{value: value} }

// Get returns the value.
func (t *Tracked[T]) Get() T { return t.value }

// Edit returns the value to be changed at once, and has it stored with the next Ready.
func (t *Tracked[T]) Edit() *T {
	t.changed = true
	return &t.value
}

// Changed reports whether the value has yet to be stored.
func (t *Tracked[T]) Changed() bool { return t.changed }

// Save returns the value for storing.
func (t *Tracked[T]) Save() T {
	t.changed = false
	return t.value
}
