package main

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	sampleLabel = regexp.MustCompile(`(\w+)="(?:[^"\\]|\\.)*"`)
	constructor = regexp.MustCompile(`^New(Counter|Gauge|Histogram|Summary)Vec$`)
)

func describeServedMetrics(ctx context.Context, d description, b *broker) error {
	_, scrape, err := b.get(ctx, "/metrics")
	describeScrape(d, scrape)
	return err
}

// describeScrape adds the metrics in Prometheus' text format.
func describeScrape(d description, scrape string) {
	var name string // of the metric whose samples follow, or empty to skip them
	for line := range strings.Lines(scrape) {
		if declared, ok := strings.CutPrefix(line, "# TYPE "); ok {
			var kind string
			name, kind, _ = strings.Cut(strings.TrimSpace(declared), " ")
			// Which of these exist depends on the version of Go and on the operating system.
			if prefix, _, _ := strings.Cut(name, "_"); prefix == "go" || prefix == "process" {
				d.add(prefix+"_*", "served")
				name = ""
			} else {
				d.add(name, kind)
			}
		} else if name != "" && !strings.HasPrefix(line, "#") {
			for _, label := range sampleLabel.FindAllStringSubmatch(line, -1) {
				if label[1] != "le" {
					d.add(name+" label", label[1])
				}
			}
		}
	}
}

// describeDeclaredMetrics adds the metric vectors that the source declares with a literal name.
// A broker serves some metrics only with Redis or a declared watch, and the controller adapter's metrics
// appear only in a manager that has an API server.
func describeDeclaredMetrics(d description, tree string) error {
	for _, dir := range []string{"broker", "client/controller"} {
		err := filepath.WalkDir(filepath.Join(tree, dir), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			for node := range ast.Preorder(file) {
				if call, ok := node.(*ast.CallExpr); ok {
					describeVector(d, call)
					describeCollected(d, call)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// describeVector adds a metric if call is like NewGaugeVec(GaugeOpts{Name: "a"}, []string{"b"}).
func describeVector(d description, call *ast.CallExpr) {
	function, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || len(call.Args) != 2 {
		return
	}
	kind := constructor.FindStringSubmatch(function.Sel.Name)
	if kind == nil {
		return
	}
	options := map[string]string{}
	for _, element := range elements(call.Args[0]) {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			if key, ok := pair.Key.(*ast.Ident); ok {
				options[key.Name] = literal(pair.Value)
			}
		}
	}
	name := options["Name"]
	if name == "" {
		return
	}
	for _, prefix := range []string{options["Subsystem"], options["Namespace"]} {
		if prefix != "" {
			name = prefix + "_" + name
		}
	}
	d.add(name, strings.ToLower(kind[1]))
	for _, element := range elements(call.Args[1]) {
		if label := literal(element); label != "" {
			d.add(name+" label", label)
		}
	}
}

// describeCollected adds a metric if call is like gauge("a", "Help.", "b"), by which the broker declares those that it collects.
func describeCollected(d description, call *ast.CallExpr) {
	function, ok := call.Fun.(*ast.Ident)
	if !ok || function.Name != "gauge" && function.Name != "counter" || len(call.Args) < 2 || literal(call.Args[0]) == "" {
		return
	}
	name := literal(call.Args[0])
	d.add(name, function.Name)
	for _, label := range call.Args[2:] {
		d.add(name+" label", literal(label))
	}
}

func elements(e ast.Expr) []ast.Expr {
	if composite, ok := e.(*ast.CompositeLit); ok {
		return composite.Elts
	}
	return nil
}

// literal returns the value of a string literal, or "" for any other expression.
func literal(e ast.Expr) (text string) {
	if basic, ok := e.(*ast.BasicLit); ok && basic.Kind == token.STRING {
		text, _ = strconv.Unquote(basic.Value) // The parser has accepted it.
	}
	return text
}
