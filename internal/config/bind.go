package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mqttwall/mqttwall/internal/spelling"
)

// The TOML library only parses. Its own decoder stops at the first mistake, matches keys
// in any letter case and wraps negative numbers, so the tree is bound to the structs here.

func (p problems) bindTable(v reflect.Value, table map[string]any) {
	keys := keysOf(v.Type())
	misspelt := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if !slices.Contains(keys, key) {
			p.errorf(pathKey(key), "unknown key%s", keyHint(key, keys))
			if near := spelling.Nearest(key, keys); table[near] == nil {
				misspelt[near] = true
			}
		}
	}
	for _, f := range fieldsOf(v.Type()) {
		at := p.in(f.key)
		if misspelt[f.key] {
			p.unreadable = append(p.unreadable, at.path)
		}
		at.bindField(v.FieldByIndex(f.Index), f.Tag, table[f.key])
	}
}

func (p problems) bindField(v reflect.Value, tag reflect.StructTag, raw any) {
	if text, ok := tag.Lookup("default"); ok {
		p.bind(v, "", tagValue(v.Type(), text))
	}
	list, isList := raw.([]any)
	switch empty := raw == nil || raw == "" || isList && len(list) == 0; {
	case empty && tag.Get("required") != "":
		p.refuse("%s", missing(p.path, v.Type()))
	case raw != nil:
		p.config.given[p.path] = true
		p.bind(v, tag, raw)
	case isTable(v.Type()):
		p.bindTable(v, nil)
	}
}

func missing(path string, t reflect.Type) string {
	if _, ok := tableOf(t); ok && t.Kind() == reflect.Slice {
		return fmt.Sprintf("at least one [[%s]] is needed", withoutIndexes(path))
	}
	return "must be set"
}

func (p problems) bind(v reflect.Value, tag reflect.StructTag, raw any) {
	switch t := v.Type(); {
	case isText(t):
		p.bindScalar(v, tag, raw)
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		p.bind(v.Elem(), tag, raw)
	case t.Kind() == reflect.Slice:
		p.bindList(v, tag, raw)
	case t.Kind() == reflect.Struct:
		p.bindTable(v, p.asTable(raw))
	case t.Kind() == reflect.Map:
		p.bindMap(v, tag, p.asTable(raw))
	default:
		p.bindScalar(v, tag, raw)
	}
}

func (p problems) asTable(raw any) map[string]any {
	table, ok := raw.(map[string]any)
	if !ok {
		p.refuse("must be a table, written [%s], not %s", withoutIndexes(p.path), describe(raw))
	}
	return table
}

func (p problems) bindMap(v reflect.Value, tag reflect.StructTag, table map[string]any) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, key := range slices.Sorted(maps.Keys(table)) {
		item := reflect.New(v.Type().Elem()).Elem()
		p.in(pathKey(key)).bind(item, tag, table[key])
		v.SetMapIndex(reflect.ValueOf(key).Convert(v.Type().Key()), item)
	}
}

func (p problems) bindList(v reflect.Value, tag reflect.StructTag, raw any) {
	list := reflect.ValueOf(raw)
	if list.Kind() != reflect.Slice {
		if isTable(v.Type().Elem()) {
			p.refuse("must be written [[%s]], in double brackets, as there may be several", withoutIndexes(p.path))
		} else {
			p.refuse("must be a list in square brackets, not %s", describe(raw))
		}
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), list.Len(), list.Len()))
	for i := range list.Len() {
		p.item(i).bind(v.Index(i), tag, list.Index(i).Interface())
	}
	// A check would take the zero value that stands for a refused item for a second mistake.
	if !isTable(v.Type().Elem()) && slices.ContainsFunc(p.unreadable, func(path string) bool { return parentPath(path) == p.path }) {
		p.unreadable = append(p.unreadable, p.path)
	}
}

// keyHint ends the message for an unknown key with the most useful thing to try.
func keyHint(key string, keys []string) string {
	homes := tablesWithKey(reflect.TypeFor[Config](), "", key)
	switch hint := didYouMean(key, keys); {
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
	table, _ := tableOf(t)
	for _, f := range fieldsOf(table) {
		if _, ok := tableOf(f.Type); ok {
			homes = append(homes, tablesWithKey(f.Type, keyPath(path, f.key), key)...)
		} else if f.key == key && path == "" {
			homes = append(homes, "at the top of the file, above the first table")
		} else if f.key == key {
			homes = append(homes, "under "+header(t, path))
		}
	}
	return homes
}

// header returns the line that opens a table, or one of a list of tables.
func header(t reflect.Type, path string) string {
	if t.Kind() == reflect.Slice {
		return "[[" + path + "]]"
	}
	return "[" + path + "]"
}
