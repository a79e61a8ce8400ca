package tomlbind

import (
	"encoding"
	"reflect"
	"slices"
	"sync"
)

// Field is a struct field that stands for a key.
type Field struct {
	reflect.StructField
	Key string
}

// knownFields spares a file of 10,000 rules as many walks of one type.
var knownFields sync.Map

// FieldsOf lists the keys of a table, those of embedded structs included. The list is shared.
func FieldsOf(table reflect.Type) []Field {
	known, _ := knownFields.Load(table)
	fields, ok := known.([]Field)
	if ok {
		return fields
	}
	for _, f := range reflect.VisibleFields(table) {
		if key := f.Tag.Get("toml"); f.IsExported() && key != "" && key != "-" {
			fields = append(fields, Field{f, key})
		}
	}
	knownFields.Store(table, fields)
	return fields
}

// KeysOf lists the names of the keys of a table.
func KeysOf(table reflect.Type) []string {
	var keys []string
	for _, f := range FieldsOf(table) {
		keys = append(keys, f.Spellings()...)
	}
	return keys
}

// IsText reports whether the type is read from a string by its own UnmarshalText.
func IsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isTable(t reflect.Type) bool { return t.Kind() == reflect.Struct && !IsText(t) }

// TableOf returns the table that a field holds one, an optional one or a list of.
func TableOf(t reflect.Type) (reflect.Type, bool) {
	for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice}, t.Kind()) {
		t = t.Elem()
	}
	return t, isTable(t)
}

// EachTable visits a pointer to every table in target that is a V, inner ones first.
func EachTable[V, T any](d *Document, target *T, visit func(V, Place)) {
	eachTable(d.Root(), reflect.ValueOf(target), visit)
}

func eachTable[V any](p Place, v reflect.Value, visit func(V, Place)) {
	if _, ok := TableOf(v.Type()); !ok {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			eachTable(p, v.Elem(), visit)
		}
	case reflect.Slice:
		for i := range v.Len() {
			eachTable(p.Item(i), v.Index(i), visit)
		}
	default:
		for _, f := range FieldsOf(v.Type()) {
			eachTable(p.In(f.Key), v.FieldByIndex(f.Index), visit)
		}
		if table, ok := v.Addr().Interface().(V); ok {
			visit(table, p)
		}
	}
}
