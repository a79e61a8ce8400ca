package payload

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct{ schema *jsonschema.Schema }

// LoadSchema reads a schema file, and the local files that it refers to.
func LoadSchema(path string) (*Schema, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// As a URL, so that a # or % in a folder's name stays part of it.
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(localFiles{})
	compiler.AssertFormat()
	schema, err := compiler.Compile(location.String())
	if err != nil {
		return nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	return &Schema{schema}, nil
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

var errNoFit = errors.New("the payload does not fit the schema")

// Check accepts JSON that fits the schema.
func (s *Schema) Check(payload []byte) error {
	value, err := decode(payload)
	if err != nil {
		return err
	}
	err = s.schema.Validate(value)
	if err == nil {
		return nil
	}
	fault, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return errNoFit
	}
	return fmt.Errorf("%w at #%s", errNoFit, keywordOf(fault))
}

// keywordOf locates a fault in the schema. The library's own message, and the
// location in the instance, would quote the payload.
func keywordOf(fault *jsonschema.ValidationError) string {
	for len(fault.Causes) > 0 {
		fault = fault.Causes[0]
	}
	_, location, _ := strings.Cut(fault.SchemaURL, "#")
	return strings.Join(append([]string{location}, fault.ErrorKind.KeywordPath()...), "/")
}
