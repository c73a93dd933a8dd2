package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads a stream of JSON values into the tree that YAML gives. The
// YAML library cannot stand in: it refuses surrogate pairs, some tabs, and
// values that follow each other as jq prints them.
func parseJSON(text string) ([]*yaml.Node, *problem) {
	r := jsonReader{text: text, decoder: json.NewDecoder(strings.NewReader(text)), line: 1}
	r.decoder.UseNumber()
	var documents []*yaml.Node
	for strings.TrimLeft(text[r.offset:], " \t\n") != "" {
		document, err := r.value(0)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the file ends before its brackets or quotes are closed")
		}
		switch rest := strings.TrimLeft(text[r.offset:], " \t\n,"); {
		case err == nil:
		case strings.HasPrefix(rest, "/"):
			err = errors.New("JSON has no comments; remove this one, or write YAML")
		case strings.HasPrefix(rest, "```"):
			err = errors.New("remove the Markdown fence")
		}
		if err != nil {
			return nil, &problem{line: r.line, message: "invalid JSON: " + printable(err.Error())}
		}
		documents = append(documents, document)
	}
	return documents, nil
}

type jsonReader struct {
	text    string
	decoder *json.Decoder
	// line is the line at offset.
	offset, line int
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	offset := int(r.decoder.InputOffset())
	r.line += strings.Count(r.text[r.offset:offset], "\n")
	r.offset = offset
	return token, err
}

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("values are nested more than %d deep", maxDepth)
	}
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case nil:
		n.Value = "null"
	case string:
		n.Value, n.Style = token, yaml.DoubleQuotedStyle
	case json.Delim:
		n.Kind = yaml.SequenceNode
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for r.decoder.More() {
			child, err := r.value(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = r.token()
	default:
		n.Value = fmt.Sprint(token)
	}
	return n, err
}
