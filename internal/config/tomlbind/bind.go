package tomlbind

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/spelling"
)

func (p Place) bindTable(v reflect.Value, table Table) {
	keys := KeysOf(v.Type())
	misspelt := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if !slices.Contains(keys, key) {
			p.Errorf(pathKey(key), "unknown key%s", p.keyHint(key, keys))
			if near := spelling.Nearest(key, keys); table[near] == nil {
				misspelt[near] = true
			}
		}
	}
	for _, f := range FieldsOf(v.Type()) {
		at := p.In(f.Key)
		if slices.ContainsFunc(f.Spellings(), func(key string) bool { return misspelt[key] }) {
			p.refused = append(p.refused, at.Path)
		}
		at.bindField(v.FieldByIndex(f.Index), f.Tag, p.valueOf(f, table))
	}
}

func (p Place) bindField(v reflect.Value, tag reflect.StructTag, raw any) {
	if text, ok := tag.Lookup("default"); ok {
		p.bind(v, "", tagValue(v.Type(), text))
	}
	list, isList := raw.([]any)
	switch empty := raw == nil || raw == "" || isList && len(list) == 0; {
	case empty && tag.Get("required") != "":
		p.refuse("%s", missing(p.Path, v.Type()))
	case raw != nil:
		p.Given[p.Path] = true
		p.bind(v, tag, raw)
	case isTable(v.Type()):
		p.bindTable(v, nil)
	}
}

func missing(path string, t reflect.Type) string {
	if _, ok := TableOf(t); ok && t.Kind() == reflect.Slice {
		return fmt.Sprintf("at least one [[%s]] is needed", withoutIndexes(path))
	}
	return "must be set"
}

func (p Place) bind(v reflect.Value, tag reflect.StructTag, raw any) {
	switch t := v.Type(); {
	case IsText(t):
		p.bindScalar(v, tag, raw)
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		p.bind(v.Elem(), tag, raw)
	case t.Kind() == reflect.Slice:
		p.bindList(v, tag, raw)
	case t.Kind() == reflect.Map:
		p.bindMap(v, tag, p.asTable(raw))
	case t.Kind() == reflect.Struct:
		p.bindTable(v, p.asTable(raw))
	default:
		p.bindScalar(v, tag, raw)
	}
}

func (p Place) asTable(raw any) Table {
	table, ok := raw.(Table)
	if !ok {
		p.refuse("must be a table, written [%s], not %s", withoutIndexes(p.Path), describe(raw))
	}
	return table
}

// bindMap reads a table whose keys the file chooses.
func (p Place) bindMap(v reflect.Value, tag reflect.StructTag, table Table) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, key := range slices.Sorted(maps.Keys(table)) {
		value := reflect.New(v.Type().Elem()).Elem()
		p.In(pathKey(key)).bind(value, tag, table[key])
		v.SetMapIndex(reflect.ValueOf(key), value)
	}
}

func (p Place) bindList(v reflect.Value, tag reflect.StructTag, raw any) {
	list := reflect.ValueOf(raw)
	if list.Kind() != reflect.Slice {
		if isTable(v.Type().Elem()) {
			p.refuse("must be written [[%s]], in double brackets, as there may be several", withoutIndexes(p.Path))
		} else {
			p.refuse("must be a list in square brackets, not %s", describe(raw))
		}
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), list.Len(), list.Len()))
	refusedBefore := len(p.refused)
	for i := range list.Len() {
		p.Item(i).bind(v.Index(i), tag, list.Index(i).Interface())
	}
	// A check would take the zero value that stands for a refused item for a second mistake.
	if !isTable(v.Type().Elem()) && len(p.refused) > refusedBefore {
		p.refused = append(p.refused, p.Path)
	}
}

// keyHint ends the message for an unknown key with the most useful thing to try.
func (p Place) keyHint(key string, keys []string) string {
	homes := tablesWithKey(p.schema, "", key)
	switch hint := DidYouMean(key, keys); {
	case hint != "":
		return hint
	case len(homes) > 0:
		return " here; it belongs " + strings.Join(homes, " or ")
	}
	return "; the keys here are " + strings.Join(keys, ", ")
}

// tablesWithKey names the places that take the key, as in "under [limits]".
func tablesWithKey(t reflect.Type, path, key string) []string {
	var homes []string
	table, _ := TableOf(t)
	for _, f := range FieldsOf(table) {
		if _, ok := TableOf(f.Type); ok {
			homes = append(homes, tablesWithKey(f.Type, KeyPath(path, f.Key), key)...)
		} else if slices.Contains(f.Spellings(), key) && path == "" {
			homes = append(homes, "at the top of the file, above the first table")
		} else if slices.Contains(f.Spellings(), key) {
			homes = append(homes, "under "+Header(t, path))
		}
	}
	return homes
}

// Header returns the line that opens a table, or one of a list of tables.
func Header(t reflect.Type, path string) string {
	if t.Kind() == reflect.Slice {
		return "[[" + path + "]]"
	}
	return "[" + path + "]"
}
