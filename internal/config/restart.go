package config

import (
	"reflect"
	"slices"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
)

// KeepRestartKeys prepares a newly read c for a reload. It names the keys that differ from
// running but need a restart, and gives them their running values.
func (c *Config) KeepRestartKeys(running *Config) []string {
	changed := keepRestartKeys(reflect.ValueOf(c).Elem(), reflect.ValueOf(running).Elem(), "", false)
	// A default that merely follows another key, as the token file does data_dir, is not worth naming.
	named := slices.DeleteFunc(slices.Clone(changed), func(key string) bool { return !c.given[key] && !running.given[key] })
	if len(named) == 0 {
		return changed
	}
	return named
}

// keepRestartKeys does so for one value; fixed says that all of it needs a restart.
func keepRestartKeys(next, running reflect.Value, path string, fixed bool) []string {
	table, holdsTables := tomlbind.TableOf(next.Type())
	var changed []string
	switch kind := next.Kind(); {
	case !fixed && (!holdsTables || !hasRestartKey(table)):
		return nil
	case !holdsTables:
		if !reflect.DeepEqual(next.Interface(), running.Interface()) {
			changed = []string{path}
		}
	case kind == reflect.Struct:
		for _, f := range tomlbind.FieldsOf(table) {
			changed = append(changed, keepRestartKeys(next.FieldByIndex(f.Index), running.FieldByIndex(f.Index), tomlbind.KeyPath(path, f.Key), fixed || needsRestart(f))...)
		}
		if !fixed {
			return changed
		}
	case kind == reflect.Pointer && next.IsNil() != running.IsNil(), kind == reflect.Slice && next.Len() != running.Len():
		changed = []string{path}
	case kind == reflect.Pointer && !next.IsNil():
		return keepRestartKeys(next.Elem(), running.Elem(), path, fixed)
	case kind == reflect.Slice:
		// A changed list is kept whole. Were its tables reordered, keeping single keys
		// would give one table's values to another.
		for i := range next.Len() {
			changed = append(changed, keepRestartKeys(next.Index(i), running.Index(i), tomlbind.ItemPath(path, i), fixed)...)
		}
	}
	if len(changed) > 0 {
		next.Set(running)
	}
	return changed
}

func needsRestart(f tomlbind.Field) bool { return f.Tag.Get("restart") != "" }

func hasRestartKey(table reflect.Type) bool {
	return slices.ContainsFunc(tomlbind.FieldsOf(table), func(f tomlbind.Field) bool {
		inner, ok := tomlbind.TableOf(f.Type)
		return needsRestart(f) || ok && hasRestartKey(inner)
	})
}
