package handover

import (
	"net/url"
	"slices"
	"strings"
)

// mark follows a reconq replica's identity in the Lease. After it come the controllers
// whose mode is "off", as in "host_1234_via-reconq/pod/node". Replicas of different
// versions read each other's marks, so the format must not change.
const mark = "_via-reconq"

func marked(identity string, stock []string) string {
	parts := []string{identity + mark}
	for _, name := range stock {
		parts = append(parts, url.PathEscape(name))
	}
	return strings.Join(parts, "/")
}

// runsStock reports whether the Lease's holder runs a stock controller that is not in ours, the list of
// this replica's stock controllers. Such a controller takes no leases from a broker, so its runs could
// overlap with this replica's.
func runsStock(holder string, ours []string) bool {
	_, theirs, isMarked := strings.Cut(holder+"/", mark+"/")
	if !isMarked {
		return true
	}
	for escaped := range strings.FieldsFuncSeq(theirs, func(r rune) bool { return r == '/' }) {
		if name, err := url.PathUnescape(escaped); err != nil || !slices.Contains(ours, name) {
			return true
		}
	}
	return false
}
