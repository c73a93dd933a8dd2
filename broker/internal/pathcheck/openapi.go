package pathcheck

import (
	"bytes"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// document is the OpenAPI v3 document of one API group and version, as far as it describes shapes.
type document struct {
	Components struct {
		Schemas map[string]*jsonSchema `json:"schemas"`
	} `json:"components"`
}

type jsonSchema struct {
	Type       string                 `json:"type"`
	Ref        string                 `json:"$ref"`
	AllOf      []*jsonSchema          `json:"allOf"`
	Properties map[string]*jsonSchema `json:"properties"`
	Items      *jsonSchema            `json:"items"`
	// AdditionalProperties is a schema or a boolean.
	AdditionalProperties json.RawMessage           `json:"additionalProperties"`
	KeepsUnknownFields   bool                      `json:"x-kubernetes-preserve-unknown-fields"`
	EmbedsResource       bool                      `json:"x-kubernetes-embedded-resource"`
	Kinds                []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
}

// shapes returns the shape of each kind in the document.
func (d *document) shapes() Shapes {
	c, shapes := converter{d, map[*jsonSchema]*Shape{}}, Shapes{}
	for _, s := range d.Components.Schemas {
		if s == nil {
			continue
		}
		for _, kind := range s.Kinds {
			shapes[schema.GroupVersionKind(kind)] = withMetadata(c.shapeOf(s))
		}
	}
	return shapes
}

type converter struct {
	*document
	// known has the schemas that have been seen, which ends any cycle.
	known map[*jsonSchema]*Shape
}

func (c converter) shapeOf(s *jsonSchema) *Shape {
	if s == nil {
		return anything
	}
	if c.known[s] != nil {
		return c.known[s]
	}
	shape := &Shape{form: formUnknown}
	c.known[s] = shape
	switch {
	case s.Ref != "":
		c.known[s] = c.shapeOf(c.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")])
	case s.Type == "" && len(s.AllOf) == 1:
		// Kubernetes wraps a reference in this way to give it a description.
		c.known[s] = c.shapeOf(s.AllOf[0])
	case s.Type == "string":
		shape.form = formText
	case s.Type == "integer", s.Type == "number":
		shape.form = formNumber
	case s.Type == "boolean":
		shape.form = formBoolean
	case s.Type == "array":
		if s.KeepsUnknownFields && s.Items != nil {
			// The API server applies a list's setting to its elements.
			s.Items.KeepsUnknownFields = true
		}
		shape.form, shape.rest = formList, c.shapeOf(s.Items)
	case s.Type == "object":
		shape.form, shape.fields = formObject, map[string]*Shape{}
		for name, property := range s.Properties {
			shape.fields[name] = c.shapeOf(property)
		}
		shape.rest = c.restOf(s)
	}
	return c.known[s]
}

// restOf returns the shape of the fields that an object's schema does not name, or nil if there are none.
func (c converter) restOf(s *jsonSchema) *Shape {
	var values *jsonSchema
	switch {
	case json.Unmarshal(s.AdditionalProperties, &values) == nil:
		return c.shapeOf(values)
	case s.KeepsUnknownFields, s.EmbedsResource, len(s.Properties) == 0, bytes.Equal(s.AdditionalProperties, []byte("true")):
		return anything
	}
	return nil
}
