package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

// These bound what a payload is decoded into. The schema library compares
// numbers exactly, so a short one such as 1e999999 would be a huge fraction.
const (
	maxSize         = 256 << 10
	maxDepth        = 64
	maxNumberLength = 128
	maxExponent     = 400
)

var (
	errTooLarge    = errors.New("the payload is over 256 KiB, too large to hold to a schema")
	errTooDeep     = errors.New("the payload nests more than 64 levels deep")
	errHugeNumber  = errors.New("the payload holds a number of unreasonable size")
	errRepeatedKey = errors.New("the payload repeats a key in an object")
)

// decode reads JSON into the values that the schema library takes. It refuses a
// repeated key, as the schema would see one value and a subscriber maybe the other.
func decode(payload []byte, m *meter) (any, error) {
	if err := JSON(payload, nil); err != nil {
		return nil, err
	}
	d := decoder{json.NewDecoder(bytes.NewReader(payload)), m}
	d.UseNumber()
	return decodeValue(d, maxDepth)
}

type decoder struct {
	*json.Decoder
	meter *meter
}

func decodeValue(d decoder, depthLeft int) (any, error) {
	d.meter.spend(tokenSteps)
	token, err := d.Token()
	if err != nil {
		return nil, errNotJSON
	}
	switch token := token.(type) {
	case json.Number:
		return token, checkNumber(token)
	case json.Delim:
		if depthLeft == 0 {
			return nil, errTooDeep
		}
		if token == '[' {
			return decodeArray(d, depthLeft-1)
		}
		return decodeObject(d, depthLeft-1)
	}
	return token, nil
}

func decodeArray(d decoder, depthLeft int) ([]any, error) {
	array := []any{}
	for d.More() {
		item, err := decodeValue(d, depthLeft)
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	return array, skipCloser(d)
}

func decodeObject(d decoder, depthLeft int) (map[string]any, error) {
	object := map[string]any{}
	for d.More() {
		d.meter.spend(tokenSteps)
		token, _ := d.Token() // a failure yields no string
		key, ok := token.(string)
		if !ok {
			return nil, errNotJSON
		}
		if _, repeated := object[key]; repeated {
			return nil, errRepeatedKey
		}
		value, err := decodeValue(d, depthLeft)
		if err != nil {
			return nil, err
		}
		object[key] = value
	}
	return object, skipCloser(d)
}

func skipCloser(d decoder) error {
	if _, err := d.Token(); err != nil {
		return errNotJSON
	}
	return nil
}

func checkNumber(n json.Number) error {
	if len(n) > maxNumberLength {
		return errHugeNumber
	}
	if i := strings.IndexAny(string(n), "eE"); i >= 0 {
		if exponent, err := strconv.Atoi(string(n[i+1:])); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return errHugeNumber
		}
	}
	return nil
}
