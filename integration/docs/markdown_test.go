package docs

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// These kinds have a space, so that no code block's language can equal them.
const (
	inline = "inline code"
	link   = "link target"
)

// piece is a code block, inline code or a link.
type piece struct {
	page, section string
	line          int
	kind, text    string
}

type page struct {
	pieces  []piece
	anchors map[string]bool
}

func parse(name, markdown string) page {
	source, p, section, line := []byte(markdown), page{anchors: map[string]bool{}}, "", 1
	add := func(kind, text string) { p.pieces = append(p.pieces, piece{name, section, line, kind, text}) }
	reach := func(at text.Segment) { line = 1 + bytes.Count(source[:at.Start], []byte("\n")) }

	var visit func(ast.Node)
	visit = func(n ast.Node) {
		if n.Type() == ast.TypeBlock && n.Lines().Len() > 0 {
			reach(n.Lines().At(0))
		}
		switch n := n.(type) {
		case *ast.Text:
			reach(n.Segment)
		case *ast.Heading:
			section = plain(n, source)
			p.addAnchor(section)
		case *ast.FencedCodeBlock:
			add(string(n.Language(source)), string(n.Lines().Value(source)))
		case *ast.CodeBlock:
			add("", string(n.Lines().Value(source)))
		case *ast.CodeSpan:
			add(inline, plain(n, source))
		case *ast.Link:
			add(link, string(n.Destination))
		case *ast.Image:
			add(link, string(n.Destination))
		}
		for child := n.FirstChild(); child != nil; child = child.NextSibling() {
			visit(child)
		}
	}
	visit(goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source)))
	return p
}

// plain returns a node's text without markup.
func plain(n ast.Node, source []byte) (all string) {
	if n, ok := n.(*ast.Text); ok {
		return strings.ReplaceAll(string(n.Value(source)), "\n", " ")
	}
	for child := n.FirstChild(); child != nil; child = child.NextSibling() {
		all += plain(child, source)
	}
	return all
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN_ -]`)

// addAnchor names a heading as GitHub does.
func (p page) addAnchor(heading string) {
	base := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := base
	for i := 1; p.anchors[anchor]; i++ {
		anchor = fmt.Sprintf("%s-%d", base, i)
	}
	p.anchors[anchor] = true
}

func checkLink(t *testing.T, p piece) error {
	target, err := url.Parse(p.text)
	if err != nil || target.IsAbs() {
		return err
	}
	name := p.page
	if target.Path != "" {
		name = filepath.Join(filepath.Dir(p.page), target.Path)
	}
	if _, err := os.Stat(filepath.Join(root, name)); err != nil || !filepath.IsLocal(name) {
		return fmt.Errorf("the repository has no file %s", name)
	}
	if target.Fragment != "" && !parse(name, read(t, name)).anchors[target.Fragment] {
		return fmt.Errorf("%s has no heading #%s", name, target.Fragment)
	}
	return nil
}
