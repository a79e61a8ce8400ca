package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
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
	tree := tomlbind.Table{
		"listener": []any{tomlbind.Table{"url": listen}},
		"upstream": []any{tomlbind.Table{"url": upstream}},
		"data_dir": dataDir,
	}
	return build(&tomlbind.Document{Dir: "."}, tree)
}

func parse(data []byte, file, dir string) (*Config, error) {
	// Windows tools save UTF-16, or UTF-8 behind a byte order mark.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("cannot decode the config file %s: %w", file, err)
	}
	document := &tomlbind.Document{File: file, Dir: dir}
	tree, ok := document.Parse(string(data))
	if !ok {
		_, err := document.Result()
		return nil, err
	}
	return build(document, tree)
}

// build turns a parsed document into a checked Config.
func build(document *tomlbind.Document, tree tomlbind.Table) (*Config, error) {
	c := new(Config)
	document.Locate = func(name string) (string, error) {
		path := Path(name)
		err := path.Resolve(document.Dir)
		return string(path), err
	}
	tomlbind.Bind(document, tree, c)
	problems{document.Root(), c}.fillDataDir()
	tomlbind.EachTable(document, c, func(table checked, at tomlbind.Place) { table.check(problems{at, c}) })
	warnings, err := document.Result()
	if err != nil {
		return nil, err
	}
	c.Warnings, c.given = warnings, document.Given
	return c, nil
}
