package manifest

import "github.com/reconq/reconq/broker/internal/expr"

// language is one of the uses of CEL, each with its own variables and result.
type language int

const (
	triggerCondition language = iota
	requirementCheck
	mappingKeys
	referenceKeys
)

type expression struct {
	language language
	source   string
}

func (e expression) compile() (err error) {
	switch e.language {
	case triggerCondition:
		_, err = expr.CompileCondition(e.source)
	case requirementCheck:
		_, err = expr.CompileCheck(e.source)
	case mappingKeys:
		_, err = expr.CompileKeys(e.source)
	case referenceKeys:
		_, err = expr.CompileReferences(e.source)
	}
	return err
}

// compileCache keeps an expression that aliases repeat from being compiled each time.
type compileCache map[expression]error

// cel accepts an expression that compiles, or none.
func (c *checker) cel(at fieldPath, source string, language language) {
	if source == "" {
		return
	}
	e := expression{language, source}
	err, done := c.compiled[e]
	if !done {
		err = e.compile()
		c.compiled[e] = err
	}
	if err != nil {
		c.report(at, "invalid CEL: %v", err)
	}
}

func (c *checker) path(at fieldPath, text string) {
	switch p, err := expr.ParsePath(text); {
	case err != nil:
		c.report(at, "invalid path %s: %v", quote(text), err)
	case p.HasPrefix("metadata", "managedFields"):
		c.report(at, "metadata.managedFields is dropped from every watched object; use another field")
	}
}
