package pathcheck

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestAListThatKeepsUnknownFieldsKeepsThoseOfItsElements(t *testing.T) {
	const pen = "{type: object, properties: {width: {type: integer}}}"
	var d document
	if err := yaml.Unmarshal([]byte(`components: {schemas: {barn: {
  type: object, x-kubernetes-group-version-kind: [{group: farm.test, version: v1, kind: Barn}],
  properties: {
    stalls: {type: array, items: `+pen+`},
    pens: {type: array, x-kubernetes-preserve-unknown-fields: true, items: `+pen+`},
    rows: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: array, items: `+pen+`}}}}}}`), &d); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"stalls[*].pig":        `has no field "pig"`,
		"pens[*].pig":          "",
		"rows[*][*].pig":       "",
		"pens[*].width.meters": `"pens[*].width" is a number`,
	} {
		expect(t, d.shapes(), changed(barn, path), want)
	}
}
