package config

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/mqttwall/mqttwall/internal/config/tomlbind"
)

var update = flag.Bool("update", false, "write docs/reference/configuration.md")

func TestReferenceIsCurrent(t *testing.T) {
	const page = "../../docs/reference/configuration.md"
	intro, err := os.ReadFile("testdata/reference_intro.md")
	if err != nil {
		t.Fatal(err)
	}
	r := reference{t: t, comments: docComments(t)}
	r.page.Write(intro)
	r.table(reflect.TypeFor[Config](), "", false)
	if *update {
		if err := os.WriteFile(page, []byte(r.page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if have, _ := os.ReadFile(page); string(have) != r.page.String() {
		t.Error("docs/reference/configuration.md is stale; run: go test ./internal/config -run Reference -update")
	}
}

// docComments returns the comments of this package's types and fields, by "Type" and "Type.Field".
func docComments(t *testing.T) map[string]string {
	comments := map[string]string{}
	sources, _ := filepath.Glob("*.go")
	for _, source := range sources {
		file, err := parser.ParseFile(token.NewFileSet(), source, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		var typeName, typeDoc string
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.GenDecl:
				typeDoc = node.Doc.Text()
			case *ast.TypeSpec:
				typeName = node.Name.Name
				comments[typeName] = typeDoc
			case *ast.Field:
				for _, name := range node.Names {
					comments[typeName+"."+name.Name] = node.Doc.Text()
				}
			case *ast.FuncDecl:
				return false
			}
			return true
		})
	}
	return comments
}

type reference struct {
	t        *testing.T
	comments map[string]string
	page     strings.Builder
}

// table writes a table's keys, and then the tables within it.
func (r *reference) table(table reflect.Type, path string, fixed bool) {
	r.page.WriteString("\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n")
	var inner []tomlbind.Field
	for _, f := range tomlbind.FieldsOf(table) {
		if _, ok := tomlbind.TableOf(f.Type); ok {
			inner = append(inner, f)
			continue
		}
		meaning := r.fieldComment(table, f)
		if meaning == "" {
			r.t.Errorf("%s has no doc comment", tomlbind.KeyPath(path, f.Key))
		}
		if needsRestart(f) && !fixed {
			meaning += " Needs a restart."
		}
		fmt.Fprintf(&r.page, "| `%s` | %s | %s | %s |\n", strings.Join(f.Spellings(), "`, `"), valueColumn(f), defaultColumn(f), strings.ReplaceAll(meaning, "|", `\|`))
	}
	for _, f := range inner {
		innerTable, _ := tomlbind.TableOf(f.Type)
		about := r.fieldComment(table, f)
		if about == "" {
			about = sentence(innerTable.Name(), r.comments[innerTable.Name()])
		}
		if f.Tag.Get("required") != "" {
			about += " At least one is required."
		}
		if needsRestart(f) && !fixed {
			about += " A change needs a restart."
		}
		fmt.Fprintf(&r.page, "\n## `%s`\n\n%s\n", tomlbind.Header(f.Type, tomlbind.KeyPath(path, f.Key)), about)
		r.table(innerTable, tomlbind.KeyPath(path, f.Key), fixed || needsRestart(f))
	}
}

func (r *reference) fieldComment(table reflect.Type, f tomlbind.Field) string {
	if embedding := f.Index[:len(f.Index)-1]; len(embedding) > 0 {
		table = table.FieldByIndex(embedding).Type
	}
	return sentence(f.Name, r.comments[table.Name()+"."+f.Name])
}

// sentence turns the comment "MaxSize is the limit." into "The limit."
func sentence(name, comment string) string {
	text := strings.Join(strings.Fields(comment), " ")
	for _, lead := range []string{name + " is ", name + " are ", name + ", ", name + " "} {
		if rest, ok := strings.CutPrefix(text, lead); ok {
			return strings.ToUpper(rest[:1]) + rest[1:]
		}
	}
	return text
}

func valueColumn(f tomlbind.Field) string {
	t, prefix := f.Type, ""
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		prefix += map[reflect.Kind]string{reflect.Slice: "list of ", reflect.Map: "table of "}[t.Kind()]
		t = t.Elem()
	}
	least, most := f.Tag.Get("min"), f.Tag.Get("max")
	switch oneof := f.Tag.Get("oneof"); {
	case oneof != "":
		return prefix + "`" + strings.ReplaceAll(oneof, ",", "`, `") + "`"
	case least != "" && most != "":
		return fmt.Sprintf("%s%s, %s to %s", prefix, typeName(t), least, most)
	case least != "":
		return fmt.Sprintf("%s%s, at least %s", prefix, typeName(t), least)
	case most != "":
		return fmt.Sprintf("%s%s, at most %s", prefix, typeName(t), most)
	}
	return prefix + typeName(t)
}

func typeName(t reflect.Type) string {
	switch zero := reflect.Zero(t); zero.Interface().(type) {
	case Duration, Size, Path, Network:
		return strings.ToLower(t.Name())
	case URL:
		return "URL"
	case time.Time:
		return "date"
	case bool:
		return "`true`, `false`"
	default:
		if !tomlbind.IsText(t) && (zero.CanInt() || zero.CanUint() || zero.CanFloat()) {
			return "number"
		}
		return "text"
	}
}

func defaultColumn(f tomlbind.Field) string {
	switch value := f.Tag.Get("default"); {
	case f.Tag.Get("required") != "":
		return "required"
	case value != "":
		return "`" + strings.ReplaceAll(value, ",", "`, `") + "`"
	case f.Type.Kind() == reflect.Bool:
		return "`false`"
	}
	return ""
}
