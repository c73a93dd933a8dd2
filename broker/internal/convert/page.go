package convert

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
)

// Listing is what remains of a listing of keys.
type Listing struct {
	// States are still to be listed, the first from After.
	States []queue.State
	After  queue.Cursor
	// Size is the most keys on a page.
	Size int

	// prefix and search are empty, and failing false, where they filter nothing.
	prefix, search string
	failing        bool
}

// Filtered says whether the listing may leave keys out.
func (l *Listing) Filtered() bool { return l.prefix != "" || l.search != "" || l.failing }

// Wants says whether a key passes the filters.
func (l *Listing) Wants(key string, r *queue.Record) bool {
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), l.search) }
	return strings.HasPrefix(key, l.prefix) && (!l.failing || r.Failures > 0 || r.State() == queue.Parked) &&
		(l.search == "" || has(key) || has(r.LastError))
}

// ParseListing returns where a request continues.
func ParseListing(req *pb.ListKeysRequest) (Listing, error) {
	l := Listing{States: []queue.State{queue.Leased, queue.Ready, queue.Waiting, queue.Parked}, Size: defaultPageSize}
	if len(req.GetSearch()) > queue.MaxKeyBytes || len(req.GetNamespace()) > queue.MaxKeyBytes {
		return l, refusal.New(refusal.ErrInvalid, "search and namespace are limited to %d bytes each", queue.MaxKeyBytes)
	}
	if l.search, l.failing = strings.ToLower(req.GetSearch()), req.GetFailing(); req.GetNamespace() != "" {
		l.prefix = req.GetNamespace() + "/"
	}
	if size := req.GetPageSize(); size != 0 {
		l.Size = int(min(size, maxPageSize))
	}
	if want := req.GetState(); want != pb.KeyState_KEY_STATE_UNSPECIFIED {
		l.States = slices.DeleteFunc(l.States, func(s queue.State) bool { return KeyState(s) != want })
		if len(l.States) == 0 {
			return l, refusal.New(refusal.ErrInvalid, "keys in state %v cannot be listed", want)
		}
	}
	if req.GetPageToken() != "" && !l.seek(req.GetPageToken()) {
		return l, refusal.New(refusal.ErrInvalid, "page_token is not from this listing")
	}
	return l, nil
}

func (l *Listing) seek(token string) bool {
	raw, err := base64.RawURLEncoding.DecodeString(token)
	parts := strings.SplitN(string(raw), " ", 3)
	if err != nil || len(parts) != 3 || len(parts[2]) > queue.MaxCursorBytes {
		return false
	}
	score, err := strconv.ParseUint(parts[1], 10, 53)
	i := slices.IndexFunc(l.States, func(s queue.State) bool { return s.String() == parts[0] })
	if err != nil || i < 0 {
		return false
	}
	l.States, l.After = l.States[i:], queue.Cursor{Score: int64(score), Key: parts[2]}
	return true
}

// Token returns the page token that continues the listing, if anything remains.
func (l *Listing) Token() string {
	if len(l.States) == 0 {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%v %d %s", l.States[0], l.After.Score, l.After.Key))
}
