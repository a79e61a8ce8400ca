package tomlbind

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// bindScalar reads a single value. One that is refused leaves the default in place.
func (p Place) bindScalar(v reflect.Value, tag reflect.StructTag, raw any) {
	value := reflect.New(v.Type()).Elem()
	err := checkChoice(tag.Get("oneof"), raw)
	if err == nil {
		err = setScalar(value, raw)
	}
	if err == nil {
		err = checkRange(value, tag)
	}
	if relative, ok := value.Addr().Interface().(Resolver); ok && err == nil {
		err = relative.Resolve(p.Dir)
	}
	if err != nil {
		p.refuse("%v", err)
		return
	}
	v.Set(value)
}

func setScalar(v reflect.Value, raw any) error {
	switch target := v.Addr().Interface().(type) {
	case *time.Time:
		return setTime(target, raw)
	case encoding.TextUnmarshaler:
		switch raw := raw.(type) {
		case string, int64, float64:
			return target.UnmarshalText(fmt.Append(nil, raw))
		case time.Time:
			return target.UnmarshalText([]byte(formatTime(raw)))
		}
		return fmt.Errorf("must be text in quotes, not %s", describe(raw))
	}
	switch value := reflect.ValueOf(raw); {
	case v.CanInt(), v.CanUint():
		return setNumber(v, raw)
	case v.Kind() == value.Kind():
		v.Set(value.Convert(v.Type()))
		return nil
	case v.Kind() == reflect.Bool:
		return fmt.Errorf("must be true or false, without quotes, not %s", describe(raw))
	}
	return fmt.Errorf("must be text in quotes, not %s", describe(raw))
}

func setNumber(v reflect.Value, raw any) error {
	whole, isWhole := raw.(int64)
	number, isFloat := raw.(float64)
	if isWhole {
		number = float64(whole)
	}
	switch {
	case !isWhole && !isFloat:
		return fmt.Errorf("must be a number, without quotes, not %s", describe(raw))
	case number < 0:
		return errors.New("must not be negative")
	case math.IsNaN(number) || math.IsInf(number, 0):
		return errors.New("must be a finite number")
	case !isWhole:
		return errors.New("must be a whole number, without a point or an exponent")
	case v.CanInt() && !v.OverflowInt(whole):
		v.SetInt(whole)
	case v.CanUint() && !v.OverflowUint(uint64(whole)):
		v.SetUint(uint64(whole))
	default:
		return fmt.Errorf("%d is too large", whole)
	}
	return nil
}

// localDate names the time zone that the parser gives a date without a time.
const localDate = "date-local"

// formatTime spells a TOML date as it was written, and a time of day in RFC 3339.
func formatTime(t time.Time) string {
	if t.Location().String() == localDate {
		return t.Format(time.DateOnly)
	}
	return t.Format(time.RFC3339)
}

// setTime takes a date or time with or without quotes.
func setTime(target *time.Time, raw any) error {
	text, _ := raw.(string)
	if t, ok := raw.(time.Time); ok {
		text = formatTime(t)
	}
	t, ok := ParseDate(text)
	if !ok {
		return errors.New("must be a date such as 2030-01-31, or a time such as 2030-01-31T12:00:00Z")
	}
	*target = t
	return nil
}

// ParseDate reads a date, meaning its start in UTC, or an RFC 3339 time.
func ParseDate(text string) (time.Time, bool) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		t, err = time.Parse(time.RFC3339, text)
	}
	return t, err == nil && t.Year() > 0
}

func checkChoice(oneof string, raw any) error {
	text, isText := raw.(string)
	choices := strings.Split(oneof, ",")
	if oneof == "" || !isText || slices.Contains(choices, text) {
		return nil
	}
	return fmt.Errorf("%q is not one of %s%s", text, strings.Join(choices, ", "), DidYouMean(text, choices))
}

func checkRange(v reflect.Value, tag reflect.StructTag) error {
	if least, ok := tag.Lookup("min"); ok && compareWithTag(v, least) < 0 {
		return fmt.Errorf("must be at least %s", least)
	}
	if most, ok := tag.Lookup("max"); ok && compareWithTag(v, most) > 0 {
		return fmt.Errorf("must be at most %s", most)
	}
	return nil
}

func compareWithTag(v reflect.Value, text string) int {
	bound := reflect.New(v.Type()).Elem()
	if err := setScalar(bound, tagValue(v.Type(), text)); err != nil {
		panic(fmt.Sprintf("tomlbind: bound %q of a %s: %v", text, v.Type(), err))
	}
	float := reflect.TypeFor[float64]()
	return cmp.Compare(v.Convert(float).Float(), bound.Convert(float).Float())
}

// tagValue turns the text of a tag into what the TOML parser would yield for that type.
func tagValue(t reflect.Type, text string) any {
	switch {
	case IsText(t), t.Kind() == reflect.String:
		return text
	case t.Kind() == reflect.Pointer:
		return tagValue(t.Elem(), text)
	case t.Kind() == reflect.Bool:
		return text == "true"
	case t.Kind() == reflect.Slice:
		var items []any
		for item := range strings.SplitSeq(text, ",") {
			items = append(items, tagValue(t.Elem(), item))
		}
		return items
	}
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole
	}
	return text
}

// describe names the kind of a value, never the value, which may be a secret.
func describe(raw any) string {
	switch raw.(type) {
	case string:
		return "text"
	case int64, float64:
		return "a number"
	case bool:
		return "true or false"
	case time.Time:
		return "a date"
	case Table:
		return "a table"
	case []Table:
		return "a table in double brackets"
	}
	return "a list"
}
