package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 1 << 20

// Load reads the queues in a file, or in a directory's *.yaml, *.yml and *.json
// files in the order of their names. It follows symlinks and skips
// subdirectories and names that begin with a dot, as a mounted ConfigMap needs.
//
// If there is any mistake it returns no queue, and an error that lists each on
// its own line as "file:line: field: message". Finding no queue is not an error,
// unless path itself is a blank file.
func Load(path string) ([]ReconcileQueue, error) {
	l := newLoader()
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		l.loadDirectory(path)
	} else if blank := l.loadFile(path); blank {
		// Most likely a failed export, or a save in progress: it must not stop every queue.
		l.problems = append(l.problems, problem{file: path, message: "the file is empty; write a manifest, or a comment if there is to be no queue"})
	}
	return l.result()
}

// Parse is Load for the content of one file.
func Parse(filename string, data []byte) ([]ReconcileQueue, error) {
	l := newLoader()
	l.parse(cmp.Or(filename, "manifest"), data)
	return l.result()
}

type loader struct {
	queues   []ReconcileQueue
	problems []problem
	// locations says where each queue was defined.
	locations map[string]string
	compiled  compileCache
}

func newLoader() *loader { return &loader{locations: map[string]string{}, compiled: compileCache{}} }

func (l *loader) result() ([]ReconcileQueue, error) {
	if len(l.problems) > 0 {
		return nil, problemsError(l.problems)
	}
	return l.queues, nil
}

func (l *loader) loadDirectory(dir string) {
	paths, err := filesIn(dir)
	if err != nil {
		l.unreadable(dir, err)
		return
	}
	for _, path := range paths {
		switch info, err := os.Stat(path); {
		case err != nil:
			l.unreadable(path, err)
		case info.Mode().IsRegular():
			l.loadFile(path)
		case !info.IsDir():
			// Opening a pipe could block for ever.
			l.unreadable(path, errors.New("not a regular file"))
		}
	}
}

// filesIn lists the entries of a directory that are named like manifests.
func filesIn(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		extension := strings.ToLower(filepath.Ext(e.Name()))
		if !strings.HasPrefix(e.Name(), ".") && slices.Contains([]string{".yaml", ".yml", ".json"}, extension) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, err
}

func (l *loader) loadFile(path string) (blank bool) {
	data, err := readHead(path, maxFileBytes+1)
	if err != nil {
		l.unreadable(path, err)
		return false
	}
	l.parse(path, data)
	return len(data) <= maxFileBytes && len(bytes.TrimSpace(data)) == 0
}

func readHead(path string, size int64) ([]byte, error) {
	f, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, size))
	return data, errors.Join(err, f.Close())
}

func (l *loader) unreadable(path string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	l.problems = append(l.problems, problem{file: path, message: "cannot be read: " + printable(err.Error())})
}

func (l *loader) parse(file string, data []byte) {
	documents, problems := parseDocuments(file, data)
	for _, root := range documents {
		d := newDecoder(root)
		l.readObject(d, file, root, "")
		problems = append(problems, d.problems...)
	}
	slices.SortStableFunc(problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	for _, p := range problems {
		p.file = file
		l.problems = append(l.problems, p)
	}
}

func parseDocuments(file string, data []byte) ([]*yaml.Node, []problem) {
	if len(data) > maxFileBytes {
		return nil, []problem{{message: "the file is larger than the limit of 1 MiB; split it into a directory of files"}}
	}
	text, p := decodeText(data)
	if p != nil {
		return nil, []problem{*p}
	}
	namedJSON := strings.EqualFold(filepath.Ext(file), ".json")
	if start := strings.TrimSpace(text); !namedJSON && !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") {
		return parseYAML(text)
	}
	documents, p := parseJSON(text)
	if p == nil {
		return documents, nil
	}
	// What is not JSON may still be YAML in flow style.
	documents, problems := parseYAML(text)
	if len(problems) > 0 && namedJSON {
		return nil, []problem{*p}
	}
	return documents, problems
}

// listFields are those of a List or ReconcileQueueList. Only the items matter.
var listFields = []string{"apiVersion", "kind", "metadata", "items"}

// readObject reads a document or an item of one: a queue, a list, or nothing.
func (l *loader) readObject(d *decoder, file string, n *yaml.Node, at fieldPath) {
	d.lines[at] = n.Line
	switch n = resolve(n); {
	case isNull(n):
		return
	case n.Kind == yaml.SequenceNode:
		for i, item := range n.Content {
			l.readObject(d, file, item, at.index(i))
		}
		return
	case n.Kind != yaml.MappingNode:
		d.report(n.Line, at, "a manifest is a map with apiVersion, kind and metadata, not %s", describe(n))
		return
	}
	// A decoder of its own, or mistakes among the keys would be reported twice.
	entries := newDecoder(n).entries(n, at)
	var kind mapEntry
	if i := slices.IndexFunc(entries, func(e mapEntry) bool { return e.name == "kind" }); i >= 0 {
		kind = entries[i]
	}
	switch {
	case len(n.Content) == 0:
	case kind.value == nil || !isScalar(kind.value) || kind.value.Value == "":
		l.readQueue(d, file, n, at)
	case kind.value.Value == "List" || kind.value.Value == Kind+"List":
		l.readList(d, file, n, at)
	case Nearest(kind.value.Value, []string{Kind}) != "":
		l.readQueue(d, file, n, at)
	default:
		d.report(kind.line, at.child("kind"), "%s is not %s or List; keep other objects in another place", describe(kind.value), Kind)
	}
}

func (l *loader) readList(d *decoder, file string, n *yaml.Node, at fieldPath) {
	for _, e := range d.entries(n, at) {
		switch {
		case !slices.Contains(listFields, e.name):
			d.report(e.line, at.child(e.name), "unknown field; the fields of a list are %s", strings.Join(listFields, ", "))
		case e.name == "items":
			l.readObject(d, file, e.value, at.child(e.name))
		}
	}
}

func (l *loader) readQueue(d *decoder, file string, n *yaml.Node, at fieldPath) {
	var q ReconcileQueue
	d.decode(n, at, reflect.ValueOf(&q).Elem())
	c := checker{compiled: l.compiled}
	c.queue(at, &q)
	for _, p := range c.problems {
		if d.wasRead(p.field) {
			d.report(d.lineOf(p.field), p.field, "%s", p.message)
		}
	}
	name := at.child("metadata").child("name")
	if first, duplicate := l.locations[q.Name]; duplicate {
		d.report(d.lineOf(name), name, "the queue %s is already defined at %s; rename or remove one", quote(q.Name), first)
	} else if q.Name != "" {
		l.locations[q.Name] = location(file, d.lineOf(name))
	}
	if len(d.problems) == 0 {
		l.queues = append(l.queues, q)
	}
}
