package payload

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// maxResults bounds what one run remembers.
const maxResults = 1 << 16

var errNoFit = errors.New("the payload does not fit the schema")

// run is the validation of one payload. The library passes an extension nothing of its caller's
// but the location of the value. So the payload is validated as the only member of an object,
// and the name of that member leads to the run.
type run struct {
	*meter
	nesting int
	results map[resultKey]*jsonschema.ValidationError // nil for a fit
	faults  map[place]*jsonschema.ValidationError
}

type resultKey struct {
	subschema *subschema
	address   uintptr
}

// place is where in the schema a value failed.
type place struct{ url, keyword string }

var (
	runs    sync.Map // by name
	lastRun atomic.Uint64
)

func runOf(ctx *jsonschema.ValidatorContext) *run {
	r, _ := runs.Load(ctx.ValueLocation()[0])
	return r.(*run)
}

func validate(entry *jsonschema.Schema, value any, m *meter) error {
	r, name := &run{meter: m}, strconv.FormatUint(lastRun.Add(1), 36)
	runs.Store(name, r)
	defer runs.Delete(name)
	err := entry.Validate(map[string]any{name: value})
	if err == nil {
		return nil
	}
	// The library's own message, and the location in the instance, would quote the payload.
	fault := r.firstFault(err, "")
	_, location, _ := strings.Cut(fault.SchemaURL, "#")
	return fmt.Errorf("%w at #%s", errNoFit, strings.Join(append([]string{location}, fault.ErrorKind.KeywordPath()...), "/"))
}

func (r *run) remember(key resultKey, fault *jsonschema.ValidationError) {
	r.spend(entrySteps)
	if r.results == nil || len(r.results) >= maxResults {
		r.results = map[resultKey]*jsonschema.ValidationError{}
	}
	r.results[key] = fault
}

// firstFault cuts a tree of errors down to its first leaf, so that no tree outlives its subschema.
func (r *run) firstFault(err error, url string) *jsonschema.ValidationError {
	fault, _ := errors.AsType[*jsonschema.ValidationError](err) // the library returns no other
	for len(fault.Causes) > 0 {
		fault = fault.Causes[0]
	}
	if fault.ErrorKind == nil { // below "not" and "if", the library says no more than that it failed
		return r.faultAt(url, new(kind.Group))
	}
	return r.faultAt(fault.SchemaURL, fault.ErrorKind)
}

// faultAt returns the one error that stands for all values that fail at a place.
func (r *run) faultAt(url string, what jsonschema.ErrorKind) *jsonschema.ValidationError {
	r.spend(faultSteps + r.nesting/16)
	at := place{url, strings.Join(what.KeywordPath(), "/")}
	if r.faults == nil {
		r.faults = map[place]*jsonschema.ValidationError{}
	}
	if r.faults[at] == nil {
		r.faults[at] = &jsonschema.ValidationError{SchemaURL: url, ErrorKind: leaf{what}}
	}
	return r.faults[at]
}

// leaf hides the type of an error's kind, as the library takes a Group apart.
type leaf struct{ jsonschema.ErrorKind }
