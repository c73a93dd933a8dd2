package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
)

// listing reads lines that kubectl may have printed as the keys of one kind's objects.
type listing struct {
	kind *keyKind
	// keyColumns is how many leading columns make up a key. It is zero until a table's header has come.
	keyColumns int
}

// keyOf returns the key on a line, or nothing for a header.
func (l *listing) keyOf(line string) (string, error) {
	if l.kind == nil {
		return line, nil
	}
	first, rest := cutColumn(line)
	second, _ := cutColumn(rest)
	key := line
	switch {
	case first == "NAMESPACE" && second == "NAME":
		l.keyColumns = 2
		return "", nil
	case first == "NAME" && l.kind.isClusterScoped():
		l.keyColumns = 1
		return "", nil
	case l.keyColumns == 1:
		key = first
	case l.keyColumns == 2 && second != "" && first != "NAME":
		// Custom columns have "<none>" for an object without a namespace.
		key = strings.TrimPrefix(first+"/"+second, "<none>/")
	}
	// Strip the kind that "kubectl get -o name" adds. If keys can be any text, "node/a" may be a real key,
	// so strip only a kind that includes its API group.
	if l.kind.isClusterScoped() && (!l.kind.freeKeys || l.kind.group != "") {
		key = strings.TrimPrefix(key, l.kind.resource()+"/")
	}
	if l.keyColumns > 0 && strings.Count(key, "/") >= l.keyColumns {
		return "", fmt.Errorf("%q has a kind before its name, as in a table of several kinds", brief(line))
	}
	if isListing, why := l.kind.fault(key); isListing {
		return "", fmt.Errorf("%q %w", brief(line), why)
	}
	return key, nil
}

func cutColumn(line string) (column, rest string) {
	column, rest, _ = strings.Cut(line, columnGap)
	return column, strings.TrimLeft(rest, " ")
}

// keysToEnqueue is like gatherKeys, but checks standard input against the queue's `for`. Enqueue accepts
// any text as a key, so misread kubectl output would otherwise look like a success.
func (a *app) keysToEnqueue(ctx context.Context, queue string, args []string) ([]string, error) {
	var l listing
	var read []string
	var lookupErr error
	lookedUp := false
	// Empty input needs no broker, and bad input is reported even if there is none.
	lookUp := func() {
		if !lookedUp {
			l.kind, lookupErr = a.keyKindOf(ctx, queue)
			lookedUp = true
		}
	}
	keys, err := gatherKeys(args, a.stdin, func(r io.Reader) (_ []string, err error) {
		read, err = readKeysBy(r, stdinLimits, func(line string) (string, error) {
			lookUp()
			return l.keyOf(line)
		})
		if err != nil {
			lookUp()
		}
		return read, err
	})
	switch {
	case err != nil && l.kind != nil:
		return nil, fmt.Errorf("%w; %s", err, l.kind.advice())
	case err != nil:
		return nil, err
	case lookupErr != nil:
		return nil, lookupErr
	}
	if warning := l.kind.doubts(read); warning != "" {
		return keys, say(a.stderr, "%s", warning)
	}
	return keys, nil
}
