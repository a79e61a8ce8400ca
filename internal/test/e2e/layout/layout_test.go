// Package layout_test holds the source to its architecture.
package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	root   = "../../../.."
	module = "github.com/mqttwall/mqttwall/"
)

// source is a file that is not a test.
type source struct {
	*ast.File
	name, dir string
	imports   map[string]string // by the name in use; paths in this module lack its prefix
}

func sources(t *testing.T) (all []source) {
	t.Helper()
	err := filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(filepath.ToSlash(file), root+"/")
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != root && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
		if err == nil {
			all = append(all, source{parsed, name, path.Dir(name), importsOf(parsed)})
		}
		return err
	})
	if err != nil || !slices.ContainsFunc(all, func(s source) bool { return s.dir == "validate/packet" }) {
		t.Fatal("cannot read the source:", err)
	}
	return all
}

func importsOf(file *ast.File) map[string]string {
	imports := map[string]string{}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		name := path.Base(strings.TrimSuffix(imported, "/v2"))
		if spec.Name != nil {
			name = spec.Name.Name
		}
		imports[name] = strings.TrimPrefix(imported, module)
	}
	return imports
}

// uses calls found for each name of an imported package below node.
func (s source) uses(node ast.Node, found func(pkg, name string)) {
	ast.Inspect(node, func(n ast.Node) bool {
		if selector, ok := n.(*ast.SelectorExpr); ok {
			if id, ok := selector.X.(*ast.Ident); ok && s.imports[id.Name] != "" {
				found(s.imports[id.Name], selector.Sel.Name)
			}
		}
		return true
	})
}

// The compiler refuses cycles, so with the lists in pure this leaves cmd, proxy, the rest, packet.
func TestOnlyCommandsImportTheProxy(t *testing.T) {
	t.Parallel()
	for _, s := range sources(t) {
		// The demo is the body of a command.
		if s.imports["proxy"] == "proxy" && s.dir != "cmd/mqttwall" && s.dir != "internal/tools/demo" {
			t.Errorf("%s imports proxy", s.name)
		}
	}
}

func TestTheProductImportsNoTestTooling(t *testing.T) {
	t.Parallel()
	const tooling = "internal/test/"
	for _, s := range sources(t) {
		for _, imported := range s.imports {
			if strings.HasPrefix(imported, tooling) && !strings.HasPrefix(s.name, tooling) {
				t.Errorf("%s imports %s", s.name, imported)
			}
		}
	}
}

func TestOnlyTheServerReadsTheWholeConfigForAPath(t *testing.T) {
	t.Parallel()
	for _, s := range sources(t) {
		for _, floor := range []string{"internal/gate/", "internal/hold/", "internal/relay/"} {
			if strings.HasPrefix(s.name, floor) && s.imports["config"] != "" {
				t.Errorf("%s imports the config, and should be given its own settings", s.name)
			}
		}
	}
}

// pure lists the packages that do no I/O and read no clock, with what each may import beside pureStandard.
var pure = map[string][]string{
	"validate/packet":   nil,
	"internal/jwtshape": nil,
	"validate":          {"validate/packet", "internal/jwtshape"},
	"internal/glob":     nil,
	"rules":             {"validate/packet", "internal/glob"},
	"internal/protocol": {"validate/packet"},
	sessions:            {"validate", "validate/packet", "rules", "upstream", "internal/protocol", "internal/store", sessions},
}

const sessions = "internal/session"

// unit returns the entry in pure that covers a package: the parts of a session count as one.
func unit(pkg string) string {
	if strings.HasPrefix(pkg, sessions+"/") {
		return sessions
	}
	return pkg
}

var pureStandard = strings.Fields(`bytes cmp crypto/sha256 crypto/subtle encoding/binary encoding/json errors fmt hash/crc32 hash/fnv
	iter maps math math/rand/v2 net/netip reflect regexp slices sort strconv strings sync sync/atomic time unicode unicode/utf8`)

// impure lists what those imports hold all the same.
var impure = map[string][]string{
	"time":     {"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker", "LoadLocation"},
	"fmt":      {"Print", "Printf", "Println", "Scan", "Scanf", "Scanln"},
	"upstream": {"Router", "NewRouter", "Upstream"},
	// The rest of this package is what sessions hand to their caller.
	"internal/store": {"Store"},
}

func TestTheCoreDoesNoIOAndReadsNoClock(t *testing.T) {
	t.Parallel()
	for _, s := range sources(t) {
		allowed, isPure := pure[unit(s.dir)]
		if !isPure {
			continue
		}
		for _, imported := range s.imports {
			if !slices.Contains(allowed, unit(imported)) && !slices.Contains(pureStandard, imported) {
				t.Errorf("%s imports %s", s.name, imported)
			}
		}
		s.uses(s.File, func(pkg, name string) {
			if slices.Contains(impure[pkg], name) {
				t.Errorf("%s uses %s.%s", s.name, pkg, name)
			}
		})
	}
}

func TestNoInternalTypeIsPublic(t *testing.T) {
	t.Parallel()
	for _, s := range sources(t) {
		if strings.HasPrefix(s.dir, "internal/") || s.Name.Name == "main" || !ast.FileExports(s.File) {
			continue
		}
		for _, decl := range s.Decls {
			var public ast.Node = decl
			if f, ok := decl.(*ast.FuncDecl); ok {
				if f.Recv != nil && !ast.IsExported(strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*")) {
					continue
				}
				public = f.Type
			}
			s.uses(public, func(pkg, name string) {
				if strings.HasPrefix(pkg, "internal/") {
					t.Errorf("%s exports %s.%s", s.name, pkg, name)
				}
			})
		}
	}
}
