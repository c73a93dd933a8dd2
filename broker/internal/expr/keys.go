package expr

import (
	"fmt"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

const (
	wantKeys       = "a string or a list of strings"
	wantReferences = "a name, a map with a name, or a list of these"
)

// KeysExpression is a CEL expression over object that gives a string or a list of strings.
type KeysExpression struct{ program }

// CompileKeys compiles the expression of a keys mapping.
func CompileKeys(source string) (*KeysExpression, error) {
	p, err := compile(objectEnv, source, wantKeys, oneOrMany(types.StringKind))
	if err != nil {
		return nil, err
	}
	return &KeysExpression{p}, nil
}

// Eval returns the strings, empty and repeated ones included. Null and an
// optional without a value give nothing.
func (k *KeysExpression) Eval(object map[string]any) ([]string, error) {
	value, err := k.eval(object, nil)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, element := range elements(value) {
		key, ok := element.(types.String)
		if !ok {
			return nil, fmt.Errorf("the expression gave %s; it must give %s", element.Type().TypeName(), wantKeys)
		}
		keys = append(keys, string(key))
	}
	return keys, nil
}

// References is a CEL expression over object that gives the objects it points at.
type References struct{ program }

// CompileReferences compiles the expression of referencedBy.keys.
func CompileReferences(source string) (*References, error) {
	p, err := compile(objectEnv, source, wantReferences, oneOrMany(types.StringKind, types.MapKind))
	if err != nil {
		return nil, err
	}
	return &References{p}, nil
}

// Eval returns each reference as Path.Values would: a string, or a
// map[string]any. A map holds those of name, namespace, kind and apiVersion
// that are set, as strings. Null and an optional without a value give nothing.
func (r *References) Eval(object map[string]any) ([]any, error) {
	value, err := r.eval(object, nil)
	if err != nil {
		return nil, err
	}
	var references []any
	for _, element := range elements(value) {
		switch element := element.(type) {
		case types.String:
			references = append(references, string(element))
		case traits.Mapper:
			fields, err := referenceFields(element)
			if err != nil {
				return nil, err
			}
			references = append(references, fields)
		default:
			return nil, fmt.Errorf("the expression gave %s; it must give %s", element.Type().TypeName(), wantReferences)
		}
	}
	return references, nil
}

func referenceFields(reference traits.Mapper) (map[string]any, error) {
	fields := map[string]any{}
	for _, name := range []string{"name", "namespace", "kind", "apiVersion"} {
		value, found := reference.Find(types.String(name))
		if !found {
			continue
		}
		switch value := present(value).(type) {
		case nil:
		case types.String:
			fields[name] = string(value)
		default:
			return nil, fmt.Errorf("the %s of a reference is %s, not a string", name, value.Type().TypeName())
		}
	}
	return fields, nil
}

// oneOrMany accepts the types that elements may turn into values of these kinds.
func oneOrMany(kinds ...types.Kind) func(*cel.Type) bool {
	required := func(t *cel.Type) *cel.Type {
		for t.TypeName() == types.OptionalType.TypeName() && len(t.Parameters()) == 1 {
			t = t.Parameters()[0]
		}
		return t
	}
	return func(t *cel.Type) bool {
		if t = required(t); t.Kind() == types.ListKind {
			t = required(t.Parameters()[0])
		}
		for _, kind := range kinds {
			if t.Kind() == kind {
				return true
			}
		}
		return t.Kind() == types.DynKind
	}
}

// elements returns the values that are present in a list, or in a single value.
func elements(value ref.Val) []ref.Val {
	switch value := present(value).(type) {
	case nil:
		return nil
	case traits.Lister:
		var all []ref.Val
		for it := value.Iterator(); it.HasNext() == types.True; {
			if element := present(it.Next()); element != nil {
				all = append(all, element)
			}
		}
		return all
	default:
		return []ref.Val{value}
	}
}

// present unwraps optionals, and returns nil for null or no value.
func present(value ref.Val) ref.Val {
	switch v := value.(type) {
	case types.Null:
		return nil
	case *types.Optional:
		if !v.HasValue() {
			return nil
		}
		return present(v.GetValue())
	default:
		return value
	}
}
