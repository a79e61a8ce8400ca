package payload

import (
	"bytes"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mqttwall/mqttwall/rules"
)

// Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	// entry holds each member of an object to the operator's schema; see run.
	entry *jsonschema.Schema
}

// LoadSchema reads a schema file, and the local files that it refers to.
func LoadSchema(path string) (*Schema, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// As a URL, so that a # or % in a folder's name stays part of it.
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	// With a vocabulary of ours, the library would hold the file to only part of its metaschema.
	var entry *jsonschema.Schema
	if _, err = newCompiler().Compile(location.String()); err == nil {
		entry, err = compileMetered(newCompiler(), location.String())
	}
	if err != nil {
		return nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	return &Schema{entry}, nil
}

func newCompiler() *jsonschema.Compiler {
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(localFiles{})
	compiler.UseRegexpEngine(compilePattern)
	compiler.AssertFormat()
	return compiler
}

type localFiles struct{}

func (localFiles) Load(location string) (any, error) {
	if !strings.HasPrefix(location, "file:///") {
		return nil, errors.New("a schema can only refer to local files")
	}
	path, err := jsonschema.FileLoader{}.ToFile(location)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return jsonschema.UnmarshalJSON(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
}

// Test is the Test for JSON that fits the schema.
func (s *Schema) Test(payload []byte, a *rules.Allowance) (err error) {
	if len(payload) > maxSize {
		return errTooLarge
	}
	if !a.Spend(int64(decoderSteps + len(payload)/decodedBytesPerStep)) {
		return errStopped
	}
	m := newMeter(len(payload), a)
	defer m.catch(&err)
	value, err := decode(payload, m)
	if err != nil {
		return err
	}
	return validate(s.entry, value, m)
}
