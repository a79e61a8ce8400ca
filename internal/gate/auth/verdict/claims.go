package verdict

import (
	"encoding/json"
	"errors"
	"fmt"
)

// maxClaimBytes bounds what a connection and its stored session keep of its claims.
const maxClaimBytes = 32 << 10

var errClaimsTooLarge = errors.New("its claims have more than 32 KiB")

// JSON is an object as encoding/json yields it with UseNumber.
type JSON = map[string]any

// Claims returns an object's values as text, for rules to match. The items of a list are values of
// the list's name, and the names within an object follow that object's name and a dot.
func Claims(object JSON) (map[string][]string, error) {
	f := flattener{claims: map[string][]string{}}
	for name, value := range object {
		f.add(name, value)
	}
	if f.bytes > maxClaimBytes {
		return nil, errClaimsTooLarge
	}
	return f.claims, nil
}

type flattener struct {
	claims map[string][]string
	bytes  int
}

func (f *flattener) add(name string, value any) {
	if f.bytes > maxClaimBytes {
		return
	}
	switch value := value.(type) {
	case JSON:
		f.bytes += len(name)
		for inner, item := range value {
			f.add(name+"."+inner, item)
		}
	case []any:
		for _, item := range value {
			f.add(name, item)
		}
	case string, bool, json.Number:
		if f.claims[name] == nil {
			f.bytes += len(name)
		}
		text := fmt.Sprint(value)
		f.claims[name] = append(f.claims[name], text)
		f.bytes += len(text) + 1
	}
}
