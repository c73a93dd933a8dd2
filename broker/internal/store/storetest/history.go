package storetest

import (
	"cmp"
	"strconv"

	"github.com/reconq/reconq/broker/internal/queue"
)

// remember writes the keys' histories, with a revision that is one more than the one that it "replaces".
// It answers with the keys that had another. The size is 1 MiB unless "max" is given.
func (r *runner) remember() (phrase, error) {
	u := queue.HistoryUpdate{Replaces: uint32(r.number("replaces")), Heat: int64(r.number("heat"))}
	u.Revision, u.Data = u.Replaces+1, r.text("data")
	if r.has("loops") {
		u.LoopsUntil = queue.TimeOf(Epoch.Add(r.duration("loops")))
	}
	w := queue.HistoryWrite{Skipped: int64(r.number("skipped")), MaxSize: int64(parse(r, strconv.Atoi, cmp.Or(r.text("max"), "1048576")))}
	for _, u.Key = range r.words() {
		w.Updates = append(w.Updates, u)
	}
	stale, err := r.q.WriteHistory(r.t.Context(), w)
	if len(stale) == 0 {
		return say("ok"), err
	}
	return say(stale...), err
}

// history answers with the keys' entries, as "key:revision:data".
func (r *runner) history() (phrase, error) {
	page, err := r.q.ReadHistory(r.t.Context(), r.words())
	return sayPage(page, func(e queue.HistoryEntry) string {
		return e.Key + ":" + strconv.Itoa(int(e.Revision)) + ":" + e.Data
	}), err
}

// busiest answers with the keys that loop, and then with the hottest.
func (r *runner) busiest() (phrase, error) {
	page, err := r.q.BusiestHistory(r.t.Context(), r.number("limit"))
	return sayPage(page, func(e queue.HistoryEntry) string { return e.Key }), err
}

func sayPage(page queue.HistoryPage, word func(queue.HistoryEntry) string) phrase {
	var words []string
	for _, e := range page.Entries {
		words = append(words, word(e))
	}
	return say(words...).with("keys", page.Keys).with("size", page.Size).with("oldest", sinceEpoch(page.Oldest)).
		with("looping", page.Looping).with("skipped", page.Skipped).with("skippedAt", sinceEpoch(page.SkippedAt))
}
