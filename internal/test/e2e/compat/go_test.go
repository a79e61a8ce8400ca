package compat_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"iter"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// loadPackages returns packages as the compiler exports them.
func loadPackages(t *testing.T, paths ...string) (loaded []*types.Package) {
	exports := map[string]string{}
	// With this test's own flag, the build cache has the packages already.
	build, _ := debug.ReadBuildInfo()
	race := fmt.Sprint("-race=", slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
	for _, line := range goList(t, append([]string{race, "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...) {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		testbed.Must(t, err)
		loaded = append(loaded, pkg)
	}
	return loaded
}

func goNames(t *testing.T, _ []string) (names []string) {
	for _, pkg := range loadPackages(t, module+"proxy", module+"rules", module+"upstream", module+"validate", module+"validate/packet") {
		for _, id := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(id); object.Exported() {
				names = append(names, declaration(qualify(pkg)+"."+id, object)...)
			}
		}
	}
	return names
}

func declaration(name string, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, spell(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{name + " var " + spell(object.Type())}
	case *types.TypeName:
		return typeFacts(name, object.Type())
	}
	return []string{name + " " + spell(object.Type())}
}

// typeFacts lets a struct gain fields and a type gain methods, but not an interface, whose
// implementations would then break.
func typeFacts(name string, t types.Type) (facts []string) {
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		facts = append(fields(name, underlying), name+" type struct")
		if types.Comparable(t) {
			facts = append(facts, name+" comparable")
		}
	case *types.Interface:
		facts = append(facts, fmt.Sprintf("%s type interface, methods: %d", name, underlying.NumMethods()))
	default:
		facts = append(facts, name+" type "+spell(underlying))
	}
	for receiver, of := range map[string]types.Type{"method": t, "pointer method": types.NewPointer(t)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				facts = append(facts, fmt.Sprintf("%s.%s %s %s", name, method.Obj().Name(), receiver, spell(method.Type())))
			}
		}
	}
	return facts
}

// fields includes those that an embedded struct lends.
func fields(name string, structure *types.Struct) (facts []string) {
	for field := range structure.Fields() {
		if field.Exported() {
			facts = append(facts, fmt.Sprintf("%s.%s field %s", name, field.Name(), spell(field.Type())))
		}
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			facts = append(facts, fields(name, inner)...)
		}
	}
	return facts
}

func qualify(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

// spell writes a type without the names of its parameters and results, which are free to change.
func spell(t types.Type) string { return types.TypeString(unnamed(t), qualify) }

func unnamed(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	tuple := func(variables iter.Seq[*types.Var]) *types.Tuple {
		var all []*types.Var
		for v := range variables {
			all = append(all, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(all...)
	}
	return types.NewSignatureType(nil, nil, nil, tuple(signature.Params().Variables()), tuple(signature.Results().Variables()), signature.Variadic())
}
