package cli

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// number matches UUIDs, long hexadecimal ids, Go durations, and digits with the
// dots of a fraction or an address.
var number = regexp.MustCompile(`(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\b0x[\da-f]+|\b[\da-f]{12,}\b|` +
	`(?:\d+(?:\.\d+)?(?:[nuµm]?s|m|h))+\b|\d+(?:\.\d+)*`)

// pattern is an error's text, cut where errors of one kind may differ.
type pattern struct {
	// fixed is the text around the values, with a zero byte in the place of each.
	fixed  string
	values []string
}

// patterns cuts an error at its numbers, and also at those and the key's names.
func patterns(text, key string) (byNumber, byName pattern) {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, "\x00", `\x00`)), " ")
	spans := number.FindAllStringIndex(text, -1)
	byNumber = cutAt(text, spans)
	namespace, name, _ := strings.Cut(key, "/")
	spans = slices.Concat(spans, wordSpans(text, key), wordSpans(text, namespace), wordSpans(text, name))
	slices.SortFunc(spans, func(a, b []int) int { return cmp.Or(a[0]-b[0], b[1]-a[1]) })
	return byNumber, cutAt(text, spans)
}

// wordSpans finds where name stands in text, other than inside a longer word.
func wordSpans(text, name string) (spans [][]int) {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for at := 0; name != ""; {
		i := strings.Index(text[at:], name)
		if i < 0 {
			break
		}
		start := at + i
		at = start + len(name)
		if !inWord(utf8.DecodeLastRuneInString(text[:start])) && !inWord(utf8.DecodeRuneInString(text[at:])) {
			spans = append(spans, []int{start, at})
		}
	}
	return spans
}

// cutAt takes spans in the order of their starts, and joins those that overlap.
func cutAt(text string, spans [][]int) pattern {
	var fixed strings.Builder
	var values []string
	end := 0
	for _, span := range spans {
		switch {
		case span[0] >= end:
			fixed.WriteString(text[end:span[0]] + "\x00")
			values = append(values, text[span[0]:span[1]])
		case span[1] > end:
			values[len(values)-1] += text[end:span[1]]
		}
		end = max(end, span[1])
	}
	return pattern{fixed.String() + text[end:], values}
}

// cover turns the values in which other differs into stars, if it is of the same kind.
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
