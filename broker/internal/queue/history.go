package queue

// HistoryEntry is what a store keeps of one key's runs. Only package history reads the data.
type HistoryEntry struct {
	Key string
	// Revision changes with each write, and is zero for a key without a history.
	Revision uint32
	Data     string
}

// Size is about how much of Redis's memory the entry takes at most, with its places in the indexes.
func (e *HistoryEntry) Size() int64 { return int64(5*len(e.Key) + len(e.Data) + len(e.Data)/4 + 400) }

// HistoryUpdate replaces a key's entry, if that still has the revision that it Replaces.
type HistoryUpdate struct {
	HistoryEntry
	Replaces uint32
	// Heat ranks the key among the busy ones.
	Heat int64
	// LoopsUntil is until when the key counts as looping, or zero.
	LoopsUntil Time
}

// HistoryWrite is one step of a queue's history. It has up to BatchSize updates, of different keys.
type HistoryWrite struct {
	Updates []HistoryUpdate
	// Skipped is how many more runs were left out.
	Skipped int64
	// MaxSize bounds the sum of the entries' sizes. Zero removes them all.
	MaxSize int64
}

// HistoryPage has some entries of a queue's history, and describes the whole.
type HistoryPage struct {
	Entries []HistoryEntry
	Size    int64
	Keys    int
	// Oldest is when the entry that is next to go was written.
	Oldest Time
	HistoryCounts
	Now Time
}

// HistoryCounts is what metrics show of a queue's history.
type HistoryCounts struct {
	Looping   int
	Skipped   int64
	SkippedAt Time
}
