package cli

import "strings"

// span is a part of a text, in bytes.
type span struct{ start, end int }

// numberSpans finds the UUIDs, long hexadecimal ids, Go durations, and digits with the dots of a
// fraction or an address. Its test states the same rule as a regular expression, which is too slow for long errors.
func numberSpans(text string) (spans []span) {
	for i := 0; i < len(text); {
		end := i
		if isHex(text[i]) {
			end = numberEnd(text, i)
		}
		if end > i {
			spans = append(spans, span{i, end})
		}
		i = max(end, i+1)
	}
	return spans
}

// numberEnd returns where the number that starts at i ends, or i if none starts there.
func numberEnd(text string, i int) int {
	const shortestID = 12
	if startsWithUUID(text[i:]) {
		return i + len(uuidShape)
	}
	if !isWordAt(text, i-1) {
		if strings.HasPrefix(text[i:], "0x") || strings.HasPrefix(text[i:], "0X") {
			if end := skip(text, i+2, isHex); end > i+2 {
				return end
			}
		}
		if end := skip(text, i, isHex); end-i >= shortestID && !isWordAt(text, end) {
			return end
		}
	}
	if !isDigit(text[i]) {
		return i
	}
	if end := durationEnd(text, i); end > i {
		return end
	}
	end := skip(text, i, isDigit)
	for next := skipFraction(text, end); next > end; next = skipFraction(text, end) {
		end = next
	}
	return end
}

const uuidShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

func startsWithUUID(text string) bool {
	if len(text) < len(uuidShape) {
		return false
	}
	for i, want := range []byte(uuidShape) {
		if want == '-' && text[i] != '-' || want == 'x' && !isHex(text[i]) {
			return false
		}
	}
	return true
}

// durationEnd returns the end of the longest duration that starts at i and ends at a word boundary, or else i.
func durationEnd(text string, i int) int {
	end := i
	for i < len(text) && isDigit(text[i]) {
		unit := skipFraction(text, skip(text, i, isDigit))
		if i = unitEnd(text, unit); i == unit {
			break
		}
		if !isWordAt(text, i) {
			end = i
		}
	}
	return end
}

// durationUnits has "ms" before "m", and both the micro sign and the Greek letter.
var durationUnits = []string{"ns", "us", "\u00b5s", "\u03bcs", "ms", "s", "m", "h"}

func unitEnd(text string, i int) int {
	for _, unit := range durationUnits {
		if end := i + len(unit); end <= len(text) && strings.EqualFold(text[i:end], unit) {
			return end
		}
	}
	return i
}

// skipFraction passes a dot and the digits after it, if there are any.
func skipFraction(text string, i int) int {
	if i+1 < len(text) && text[i] == '.' && isDigit(text[i+1]) {
		return skip(text, i+1, isDigit)
	}
	return i
}

func skip(text string, i int, is func(byte) bool) int {
	for i < len(text) && is(text[i]) {
		i++
	}
	return i
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isHex(c byte) bool   { return isDigit(c) || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F' }

// isWordAt reports whether text has an ASCII letter, a digit or an underscore at i, which may be outside it.
func isWordAt(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_'
}
