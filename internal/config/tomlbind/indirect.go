package tomlbind

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const fromFile, fromEnv = "_file", "_env"

// Spellings returns the keys that can give the field's value.
func (f Field) Spellings() []string {
	if f.Tag.Get("indirect") == "" {
		return []string{f.Key}
	}
	return []string{f.Key, f.Key + fromFile, f.Key + fromEnv}
}

// valueOf returns what table says of a field, which may be in a file or in the environment.
func (p Place) valueOf(f Field, table Table) any {
	source := ""
	for _, key := range f.Spellings() {
		if table[key] != nil && source != "" {
			p.Errorf(key, "cannot be set together with %s", source)
			p.refused = append(p.refused, p.In(f.Key).Path)
			return nil
		} else if table[key] != nil {
			source = key
		}
	}
	if source == "" || source == f.Key {
		return table[f.Key]
	}
	p.sources[p.In(f.Key).Path] = p.In(source).Path
	text, err := p.fetch(strings.TrimPrefix(source, f.Key), table[source])
	if err != nil {
		p.In(f.Key).refuse("%v", err)
		return nil
	}
	if f.Type.Kind() != reflect.Slice {
		return text
	}
	var items []any
	for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		items = append(items, item)
	}
	return items
}

func (p Place) fetch(from string, raw any) (string, error) {
	name, isText := raw.(string)
	if !isText {
		return "", fmt.Errorf("must be text in quotes, not %s", describe(raw))
	}
	if from == fromEnv {
		if value := strings.TrimRight(os.Getenv(name), "\r\n"); value != "" {
			return value, nil
		}
		return "", errors.New("names an environment variable that is not set, or is empty")
	}
	path, err := p.Locate(name)
	if err != nil {
		return "", err
	}
	content, err := readText(path)
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	if content = strings.TrimRight(content, "\r\n"); content == "" {
		return "", errors.New("names an empty file")
	}
	return content, nil
}

// readText returns a file's text. Windows tools save UTF-16, or UTF-8 behind a byte order mark.
func readText(path string) (string, error) {
	content, err := os.ReadFile(path) //nolint:gosec // the operator names it
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(textunicode.BOMOverride(transform.Nop), string(content))
	return text, err
}
