package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Load reads and checks a file. Mistakes in it are returned together, as an *Error.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file %s: %w", path, err)
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("cannot locate the config file %s: %w", path, err)
	}
	c, err := parse(data, path, filepath.Dir(abs))
	if err != nil {
		return nil, err
	}
	c.File = abs
	return c, nil
}

// Parse is Load for a file's contents. Relative paths start at dir.
func Parse(data []byte, dir string) (*Config, error) {
	return parse(data, "", dir)
}

// DefaultListen is where FromFlags listens unless told otherwise.
const DefaultListen = "mqtt://127.0.0.1:1884"

// FromFlags builds the configuration of a run without a file. Only upstream is needed.
func FromFlags(upstream, listen, dataDir string) (*Config, error) {
	if listen == "" {
		listen = DefaultListen
	}
	tree := map[string]any{
		"listener": []any{map[string]any{"url": listen}},
		"upstream": []any{map[string]any{"url": upstream}},
		"data_dir": dataDir,
	}
	return (&reading{dir: "."}).build(tree)
}

func parse(data []byte, file, dir string) (*Config, error) {
	r := &reading{file: file, dir: dir}
	// Windows tools save UTF-16, or UTF-8 behind a byte order mark.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("cannot decode the config file %s: %w", file, err)
	}
	tree, ok := r.decode(string(data))
	if !ok {
		return r.result()
	}
	return r.build(tree)
}

// build turns a TOML document into a Config.
func (r *reading) build(tree map[string]any) (*Config, error) {
	r.config = &Config{given: map[string]bool{}}
	root := problems{reading: r}
	root.bindTable(reflect.ValueOf(r.config).Elem(), tree)
	root.fillDataDir()
	root.runChecks(reflect.ValueOf(r.config))
	return r.result()
}
