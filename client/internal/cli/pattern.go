package cli

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern is an error's text, cut where errors of one kind may differ.
type pattern struct {
	// fixed is the text around the values, with a zero byte in the place of each.
	fixed  string
	values []string
}

// patterns cuts an error at its numbers, and also at those and the key's names.
func patterns(text, key string) (byNumber, byName pattern) {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, "\x00", `\x00`)), " ")
	spans := numberSpans(text)
	byNumber = cutAt(text, spans)
	namespace, name, _ := strings.Cut(key, "/")
	spans = slices.Concat(spans, wordSpans(text, key), wordSpans(text, namespace), wordSpans(text, name))
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	return byNumber, cutAt(text, spans)
}

// wordSpans finds where name stands in text, other than inside a longer word.
func wordSpans(text, name string) (spans []span) {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for at := 0; name != ""; {
		i := strings.Index(text[at:], name)
		if i < 0 {
			break
		}
		start := at + i
		at = start + len(name)
		if !inWord(utf8.DecodeLastRuneInString(text[:start])) && !inWord(utf8.DecodeRuneInString(text[at:])) {
			spans = append(spans, span{start, at})
		}
	}
	return spans
}

// cutAt takes spans in the order of their starts, and joins those that overlap.
func cutAt(text string, spans []span) pattern {
	var fixed strings.Builder
	fixed.Grow(len(text))
	values := make([]string, 0, len(spans))
	end := 0
	for _, s := range spans {
		switch {
		case s.start >= end:
			fixed.WriteString(text[end:s.start])
			fixed.WriteByte(0)
			values = append(values, text[s.start:s.end])
		case s.end > end:
			values[len(values)-1] += text[end:s.end]
		}
		end = max(end, s.end)
	}
	fixed.WriteString(text[end:])
	return pattern{fixed.String(), values}
}

// cover reports whether other has the same fixed text. If so, it replaces each of p's values that differs with "*".
func (p pattern) cover(other pattern) bool {
	if p.fixed != other.fixed {
		return false
	}
	for i, value := range other.values {
		if p.values[i] != value {
			p.values[i] = "*"
		}
	}
	return true
}

func (p pattern) String() string {
	var b strings.Builder
	for i, part := range strings.Split(p.fixed, "\x00") {
		if i > 0 {
			b.WriteString(p.values[i-1])
		}
		b.WriteString(part)
	}
	return b.String()
}
