package cli

import (
	"bytes"
	"fmt"
	"io"
	"slices"
)

// itemsPerPart is how many items are encoded at once. Encoding YAML takes some twenty times its size in memory.
const itemsPerPart = 100

// listWriter writes a JSON or YAML document whose first field is a list, without holding the list.
// The text is the same as that of the whole document encoded at once.
type listWriter[T any] struct {
	out    io.Writer
	format format
	// document returns the document with only the given items in its list.
	document func(items []T) any
	started  bool
}

// add writes more items.
func (l *listWriter[T]) add(items []T) error {
	for part := range slices.Chunk(items, itemsPerPart) {
		doc, err := l.encode(part)
		if err != nil {
			return err
		}
		start, end := l.itemsIn(doc)
		if !l.started {
			start, l.started = 0, true
		} else if l.format == formatJSON {
			start--
			doc[start] = ',' // in place of the list's opening bracket
		}
		if _, err := l.out.Write(doc[start:end]); err != nil {
			return err
		}
	}
	return nil
}

// finish ends the list, and writes the document's other fields as they are now.
func (l *listWriter[T]) finish() error {
	doc, err := l.encode(nil)
	if err != nil {
		return err
	}
	if l.started {
		if _, doc, _ = bytes.Cut(doc, []byte("[]")); l.format == formatJSON {
			doc = append([]byte("\n  ]"), doc...)
		}
	}
	_, err = l.out.Write(doc)
	return err
}

func (l *listWriter[T]) encode(items []T) ([]byte, error) {
	encode := encodeJSON
	if l.format == formatYAML {
		encode = encodeYAML
	}
	doc, err := encode(l.document(items))
	if err != nil {
		return nil, fmt.Errorf("writing %s: %w", l.format, err)
	}
	return doc, nil
}

// itemsIn finds the items of a document, from the line break before the first to that after the last.
// Indentation is enough to find them, because a line break in a string is written as an escape.
func (l *listWriter[T]) itemsIn(doc []byte) (start, end int) {
	if l.format == formatJSON {
		return bytes.Index(doc, []byte("[\n")) + 1, bytes.Index(doc, []byte("\n  ]"))
	}
	start = bytes.IndexByte(doc, '\n')
	for end = start; bytes.HasPrefix(doc[end:], []byte("\n ")); {
		end += 1 + bytes.IndexByte(doc[end+1:], '\n')
	}
	return start, end
}

// printList is print for a result whose first field is a list of any length.
func printList[T any](a *app, items []T, document func([]T) any, forPeople func() error) error {
	if a.output == formatTable {
		return forPeople()
	}
	list := listWriter[T]{out: a.stdout, format: a.output, document: document}
	if err := list.add(items); err != nil {
		return err
	}
	return list.finish()
}
