package compat_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/config"
	"github.com/mqttwall/mqttwall/internal/observe/metrics"
	"github.com/mqttwall/mqttwall/validate"
)

func checkNames(*testing.T, []string) (names []string) {
	for _, check := range validate.Checks() {
		names = append(names, check.Name())
	}
	return names
}

// metricNames reads what is registered. TestMetricsFollowWhatHappens in ../operate finds all of it in a scrape.
func metricNames(*testing.T, []string) (names []string) {
	for _, family := range metrics.Catalogue() {
		names = append(names, family.Name+" "+family.Type)
		for _, label := range family.Labels {
			names = append(names, family.Name+" label "+label)
		}
	}
	return names
}

// configKeys reads the tags that a config file is bound by. A list ends in "[]", and a key with
// a fixed choice of values has a line for each.
func configKeys(*testing.T, []string) []string { return keysOf(reflect.TypeFor[config.Config](), "") }

func keysOf(table reflect.Type, prefix string) (keys []string) {
	for _, field := range reflect.VisibleFields(table) {
		name := field.Tag.Get("toml")
		if !field.IsExported() || name == "" || name == "-" {
			continue
		}
		key, value := prefix+name, field.Type
		for ; value.Kind() == reflect.Pointer || value.Kind() == reflect.Slice; value = value.Elem() {
			if value.Kind() == reflect.Slice {
				key += "[]"
			}
		}
		keys = append(keys, key)
		if field.Tag.Get("indirect") != "" {
			keys = append(keys, prefix+name+"_file", prefix+name+"_env")
		}
		if choices := field.Tag.Get("oneof"); choices != "" {
			for choice := range strings.SplitSeq(choices, ",") {
				keys = append(keys, key+" = "+choice)
			}
		}
		if value.Kind() == reflect.Struct {
			keys = append(keys, keysOf(value, key+".")...)
		}
	}
	return keys
}
