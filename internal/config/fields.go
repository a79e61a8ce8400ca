package config

import (
	"encoding"
	"reflect"
	"slices"
	"sync"
)

// field is a struct field that stands for a key.
type field struct {
	reflect.StructField
	key string
}

// knownFields spares a file of 10,000 rules as many walks of one type.
var knownFields struct {
	sync.Mutex
	byTable map[reflect.Type][]field
}

// fieldsOf lists the keys of a table, those of embedded structs included. The list is shared.
func fieldsOf(table reflect.Type) []field {
	knownFields.Lock()
	defer knownFields.Unlock()
	if knownFields.byTable == nil {
		knownFields.byTable = map[reflect.Type][]field{}
	}
	if knownFields.byTable[table] == nil {
		knownFields.byTable[table] = listFields(table)
	}
	return knownFields.byTable[table]
}

func listFields(table reflect.Type) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(table) {
		if key := f.Tag.Get("toml"); f.IsExported() && key != "" && key != "-" {
			fields = append(fields, field{f, key})
		}
	}
	return fields
}

func keysOf(table reflect.Type) []string {
	var keys []string
	for _, f := range fieldsOf(table) {
		keys = append(keys, f.key)
	}
	return keys
}

// isText reports whether the type is read from a string by its own UnmarshalText.
func isText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isTable(t reflect.Type) bool { return t.Kind() == reflect.Struct && !isText(t) }

// tableOf returns the table that a field holds one, an optional one or a list of.
func tableOf(t reflect.Type) (reflect.Type, bool) {
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice}, t.Kind()) {
		t = t.Elem()
	}
	return t, isTable(t)
}

// runChecks calls the check method of every table in v, inner ones first.
func (p problems) runChecks(v reflect.Value) {
	if _, ok := tableOf(v.Type()); !ok {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			p.runChecks(v.Elem())
		}
	case reflect.Slice:
		for i := range v.Len() {
			p.item(i).runChecks(v.Index(i))
		}
	default:
		for _, f := range fieldsOf(v.Type()) {
			p.in(f.key).runChecks(v.FieldByIndex(f.Index))
		}
		if table, ok := v.Addr().Interface().(interface{ check(problems) }); ok {
			table.check(p)
		}
	}
}
