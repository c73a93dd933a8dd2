package manifest

import "strings"

// Nearest returns the name that word is most likely a misspelling of, or "".
func Nearest(word string, names []string) string {
	if len(word) > maxQuotedSize {
		return ""
	}
	word = strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(strings.TrimSpace(word)))
	best, least := "", 1+max(1, len(word)/3)
	for _, name := range names {
		if d := editDistance(word, strings.ToLower(name)); d < least {
			best, least = name, d
		}
	}
	return best
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := previous[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, row[j]+1, previous[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
