package main

import (
	"go/types"
	"strings"
	"testing"
)

const sample = `package p

const Limit = 10

var Default Options

type Options struct {
	Size  int
	cache int
	shared
}
type shared struct{ Name string }
type Handler interface{ Handle(key string) error }
type WorkerServiceClient interface{ Work() }
type List[T any] struct{ Items []T }
type Numbers = List[int]

func (l *List[T]) Add(item T)
func (o Options) Check() error
func New(o Options) *hidden

type hidden struct{}

func (*hidden) Close()
`

func outlineOf(t *testing.T, path, source string) string {
	t.Helper()
	pkg, err := compile(path, source, nil)
	if err != nil {
		t.Fatal(err)
	}
	text, err := outline(pkg)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestAdditionsPassAndBreaksFail(t *testing.T) {
	const path = module + "proto/p"
	for _, c := range []struct{ name, old, new, want string }{
		{"a new function", "func New", "func Other()\nfunc New", ""},
		{"a new field", "Size  int", "Size, Depth int", ""},
		{"a new RPC", "Work()", "Work(); Rest()", ""},
		{"a changed unexported field", "cache int", "memo string", ""},
		{"a renamed parameter", "New(o ", "New(options ", ""},
		{"a renamed function", "func New", "func Make", "New: removed"},
		{"a new parameter", "Check()", "Check(strict bool)", "Options.Check: changed"},
		{"a changed field", "Size  int", "Size int64", "Options.Size: changed"},
		{"a changed constant", "= 10", "= 11", "Limit: value changed"},
		{"a changed variable", "Default Options", "Default *Options", "Default: changed"},
		{"a changed alias", "List[int]", "List[string]", "Numbers: changed"},
		{"a removed promoted field", "Name string", "", "Name: removed"},
		{"a removed method of an unexported type", "func (*hidden) Close()", "", "Close: removed"},
		{"a removed generic method", "func (l *List[T]) Add(item T)", "", "Add: removed"},
		{"a removed RPC", "Work()", "", "Work: removed"},
		{"a method more to implement", "string) error }", "string) error; Stop() }", "Handler.Stop: added"},
		{"an unexported field that forbids ==", "cache int", "cache []int", "comparable"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if strings.Count(sample, c.old) != 1 {
				t.Fatalf("the sample must have %q once", c.old)
			}
			found, err := breaks(path, outlineOf(t, path, sample), outlineOf(t, path, strings.Replace(sample, c.old, c.new, 1)), nil)
			if got := strings.Join(found, "\n"); err != nil || !strings.Contains(got, c.want) || (c.want == "") != (got == "") {
				t.Errorf("got %q, error %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestARemovedPackageIsABreak(t *testing.T) {
	if found, err := breaks(module+"p", outlineOf(t, module+"p", sample), "", nil); err != nil || len(found) != 1 {
		t.Errorf("got %q, error %v; want one break", found, err)
	}
}

func TestAnInternalTypeCannotBeExported(t *testing.T) {
	inner := types.NewTypeName(0, types.NewPackage(module+"p/internal/q", "q"), "T", nil)
	pkg := types.NewPackage(module+"p", "p")
	pkg.Scope().Insert(types.NewVar(0, pkg, "V", types.NewNamed(inner, types.Typ[types.Int], nil)))
	if _, err := outline(pkg); err == nil || !strings.Contains(err.Error(), "p/internal/q") {
		t.Errorf("got error %v, want one that names the internal package", err)
	}
}
