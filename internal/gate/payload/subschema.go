package payload

import (
	"maps"
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// compileMetered compiles a schema so that the library asks a run before it applies any subschema.
// The library has no limit on its work, and calls an extension only after the standard keywords.
// So each subschema's keywords move into a copy, and an extension that applies the copy is all
// that stays behind.
func compileMetered(compiler *jsonschema.Compiler, location string) (entry *jsonschema.Schema, err error) {
	const entryURL = "urn:mqttwall:entry"
	if err := compiler.AddResource(entryURL, map[string]any{"type": "object"}); err != nil {
		return nil, err
	}
	if entry, err = compiler.Compile(entryURL); err != nil {
		return nil, err
	}
	// A vocabulary is shown every subschema, also those that only a $dynamicRef leads to.
	all := map[*jsonschema.Schema]bool{}
	compiler.AssertVocabs()
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{
		URL: "urn:mqttwall:metered",
		Compile: func(ctx *jsonschema.CompilerContext, _ map[string]any) (jsonschema.SchemaExt, error) {
			all[ctx.Enqueue(nil)] = true
			return nil, nil
		},
	})
	if entry.AdditionalProperties, err = compiler.Compile(location); err != nil {
		return nil, err
	}
	meterAll(all)
	return entry, nil
}

func meterAll(all map[*jsonschema.Schema]bool) {
	var tracked, dynamic bool
	referred := map[*jsonschema.Schema]bool{}
	for _, s := range slices.Collect(maps.Keys(all)) {
		tracked = tracked || s.UnevaluatedItems != nil || s.UnevaluatedProperties != nil
		dynamic = dynamic || s.DynamicRef != nil || s.RecursiveRef != nil
		referred[s.Ref] = true
		// The schema false has no keywords to show, yet can fail once for each item or member.
		items, _ := s.Items.(*jsonschema.Schema)
		repeated := []*jsonschema.Schema{items, s.Items2020, s.Contains, s.UnevaluatedItems, s.UnevaluatedProperties, s.PropertyNames}
		for _, sub := range slices.AppendSeq(repeated, maps.Values(s.PatternProperties)) {
			if sub != nil {
				all[sub] = true
			}
		}
	}
	for s := range all {
		sub := newSubschema(s, tracked)
		sub.remembered = referred[s] && !tracked && !dynamic
		replaceKeywords(s, sub)
	}
}

// replaceKeywords keeps what references are resolved by, part of which is not exported.
func replaceKeywords(s *jsonschema.Schema, with jsonschema.SchemaExt) {
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		if field.IsExported() && !slices.Contains([]string{"DraftVersion", "Location", "RecursiveAnchor", "DynamicAnchor"}, field.Name) {
			value.SetZero()
		}
	}
	s.Extensions = []jsonschema.SchemaExt{with}
}

// subschema applies the keywords of one subschema, at their cost.
type subschema struct {
	keywords jsonschema.Schema
	cost     cost
	choices  []choice
	// remembered says that it can meet the same value again, and that the value alone decides.
	remembered bool
}

func newSubschema(s *jsonschema.Schema, tracked bool) *subschema {
	sub := &subschema{keywords: *s, cost: costOf(s, tracked)}
	k := &sub.keywords
	if k.Const != nil {
		sub.choices, k.Const = append(sub.choices, newChoice(new(kind.Const), *k.Const)), nil
	}
	if k.Enum != nil {
		sub.choices, k.Enum = append(sub.choices, newChoice(new(kind.Enum), k.Enum.Values...)), nil
	}
	if k.UniqueItems {
		k.Extensions, k.UniqueItems = append(k.Extensions, uniqueItems{}), false
	}
	if k.PropertyNames != nil {
		k.Extensions, k.PropertyNames = append(k.Extensions, propertyNames{k.PropertyNames}), nil
	}
	if sub.cost.format == "regex" {
		k.Format = &jsonschema.Format{Name: "regex", Validate: parseRegex}
	}
	return sub
}

// Validate implements jsonschema.SchemaExt.
func (s *subschema) Validate(ctx *jsonschema.ValidatorContext, value any) {
	r := runOf(ctx)
	key, rememberable := s.keyOf(value)
	fault, known := r.results[key]
	if known {
		r.spend(subschemaSteps)
	} else {
		fault = s.apply(ctx, r, value)
	}
	if rememberable && !known {
		r.remember(key, fault)
	}
	if fault != nil {
		ctx.AddErr(fault)
	}
}

func (s *subschema) apply(ctx *jsonschema.ValidatorContext, r *run, value any) *jsonschema.ValidationError {
	s.cost.charge(r, value)
	for i := range s.choices {
		if c := &s.choices[i]; !c.has(value, r.meter) {
			return r.faultAt(s.keywords.Location, c.keyword)
		}
	}
	r.nesting++
	err := ctx.Validate(&s.keywords, value, nil)
	r.nesting--
	if err == nil {
		return nil
	}
	return r.firstFault(err, s.keywords.Location)
}

// keyOf tells arrays and objects apart by their address. Other values lead no deeper.
func (s *subschema) keyOf(value any) (resultKey, bool) {
	if s.remembered {
		if v := reflect.ValueOf(value); (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() > 0 {
			return resultKey{s, v.Pointer()}, true
		}
	}
	return resultKey{}, false
}

// propertyNames stands in for the library's own, which starts anew and so would lose the run.
type propertyNames struct{ schema *jsonschema.Schema }

// Validate implements jsonschema.SchemaExt.
func (p propertyNames) Validate(ctx *jsonschema.ValidatorContext, value any) {
	object, _ := value.(map[string]any)
	for name := range object {
		if err := ctx.Validate(p.schema, name, []string{name}); err != nil {
			ctx.AddErr(err)
			return
		}
	}
}
