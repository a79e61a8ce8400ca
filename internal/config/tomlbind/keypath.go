package tomlbind

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A key path names a value as messages do: "rule[2].topics[1]". Lists count from 1.

var (
	bareKey   = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	listIndex = regexp.MustCompile(`\[\d+\]`)
)

// KeyPath returns the path of a key in a table.
func KeyPath(table, key string) string {
	if table == "" || key == "" {
		return table + key
	}
	return table + "." + key
}

// ItemPath returns the path of a list's item, counted from 0.
func ItemPath(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i+1) }

func parentPath(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

// pathKey spells a key from the file as a part of a key path.
func pathKey(key string) string {
	if bareKey.MatchString(key) {
		return key
	}
	return strconv.Quote(key)
}

func withoutIndexes(path string) string { return listIndex.ReplaceAllString(path, "") }
