package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

type object = map[string]any

// describeChart adds the default of each chart value, and what the chart's schema allows.
func describeChart(d description, tree string) error {
	var values, schema object
	if err := readYAML(filepath.Join(tree, "deploy/chart/values.yaml"), &values); err != nil {
		return err
	}
	if err := readYAML(filepath.Join(tree, "deploy/chart/values.schema.json"), &schema); err != nil {
		return err
	}
	describeDefaults(d, "values", values)
	definitions, _ := schema["definitions"].(object)
	delete(schema, "definitions")
	inlined, err := inline(schema, definitions, nil)
	if err != nil {
		return err
	}
	describeSchema(d, "values", inlined)
	return nil
}

// describeManifest adds the names of the ReconcileQueue resource, and the fields of each served version.
func describeManifest(d description, tree string) error {
	var crd struct {
		Spec struct {
			Group, Scope string
			Names        object
			Versions     []struct {
				Name   string
				Served bool
				Schema struct{ OpenAPIV3Schema object }
			}
		}
	}
	if err := readYAML(filepath.Join(tree, "deploy/chart/crds/reconcilequeues.yaml"), &crd); err != nil {
		return err
	}
	d.add("resource group", crd.Spec.Group)
	d.add("resource scope", crd.Spec.Scope)
	for key, name := range crd.Spec.Names {
		d.add("resource "+key, compact(name))
	}
	for _, version := range crd.Spec.Versions {
		if version.Served {
			describeSchema(d, version.Name, version.Schema.OpenAPIV3Schema)
		}
	}
	return nil
}

func describeDefaults(d description, path string, value any) {
	fields, _ := value.(object)
	if len(fields) == 0 {
		d.add(path+" default", compact(value))
	}
	for name, field := range fields {
		describeDefaults(d, path+"."+name, field)
	}
}

// describeSchema adds a field of a JSON schema, and the fields below it.
//
// A field's type and all its restrictions share one line, so that a new restriction changes
// that line. For example, a new required field changes the line of the object that holds it.
// The values of an enum have a line each, because more of them may be added.
func describeSchema(d description, path string, schema any) {
	keywords, _ := schema.(object)
	var restrictions []string
	for keyword, value := range keywords {
		list, _ := value.([]any)
		fields, isObject := value.(object)
		switch {
		case slices.Contains([]string{"type", "description", "title", "examples", "$schema", "$comment"}, keyword):
		case keyword == "properties":
			for name, field := range fields {
				describeSchema(d, path+"."+name, field)
			}
		case keyword == "items":
			describeSchema(d, path+"[]", value)
		case keyword == "additionalProperties" && isObject:
			describeSchema(d, path+".*", value)
		case keyword == "enum":
			restrictions = append(restrictions, "enum")
			for _, allowed := range list {
				d.add(path+" allows", compact(allowed))
			}
		case keyword == "required":
			for _, name := range list {
				restrictions = append(restrictions, fmt.Sprint("requires ", name))
			}
		case keyword == "x-kubernetes-validations":
			for _, entry := range list {
				validation, _ := entry.(object)
				rule := strings.Join(strings.Fields(fmt.Sprint(validation["rule"])), " ")
				if keywords["type"] == "object" {
					// An object may gain a rule about one of its new fields.
					d.add(path+" rule", rule)
				} else {
					restrictions = append(restrictions, "rule "+rule)
				}
			}
		default:
			restrictions = append(restrictions, keyword+" "+compact(value))
		}
	}
	kind := "any"
	if named, ok := keywords["type"]; ok {
		kind = fmt.Sprint(named)
	}
	slices.Sort(restrictions)
	d.add(path, strings.Join(append([]string{kind}, restrictions...), ", "))
}

// inline replaces each $ref in a schema with its definition. within lists the
// definitions that are being inlined already.
func inline(schema any, definitions object, within []string) (_ any, err error) {
	switch schema := schema.(type) {
	case object:
		if ref, ok := schema["$ref"].(string); ok {
			definition, found := definitions[strings.TrimPrefix(ref, "#/definitions/")]
			if !found || slices.Contains(within, ref) {
				return nil, fmt.Errorf("the chart's schema refers to %s, which is missing or contains itself", ref)
			}
			return inline(definition, definitions, append(within, ref))
		}
		inlined := object{}
		for key, value := range schema {
			if inlined[key], err = inline(value, definitions, within); err != nil {
				return nil, err
			}
		}
		return inlined, nil
	case []any:
		inlined := make([]any, len(schema))
		for i, value := range schema {
			if inlined[i], err = inline(value, definitions, within); err != nil {
				return nil, err
			}
		}
		return inlined, nil
	}
	return schema, nil
}

func readYAML(file string, into any) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

// compact returns a decoded JSON value as one line.
func compact(value any) string {
	text, _ := json.Marshal(value) // What was decoded from JSON can be encoded again.
	return string(text)
}
