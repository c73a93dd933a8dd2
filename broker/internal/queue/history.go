package queue

// HistoryEntry is what a store keeps of one key's runs. Only package history reads the data.
type HistoryEntry struct {
	Key string
	// Revision changes with each write, and is zero for a key without a history.
	Revision uint32
	Data     string
}

// Size estimates an upper bound on the Redis memory that the entry takes, including its index entries.
func (e *HistoryEntry) Size() int64 { return int64(5*len(e.Key) + len(e.Data) + len(e.Data)/4 + 400) }

// HistoryUpdate replaces a key's entry, but only if the stored entry's revision still equals Replaces.
type HistoryUpdate struct {
	HistoryEntry
	Replaces uint32
	// Heat ranks the key among the busy ones.
	Heat int64
	// LoopsUntil is until when the key counts as looping, or zero.
	LoopsUntil Time
}

// HistoryWrite is one atomic write to a queue's history. It has up to BatchSize updates, of different keys.
type HistoryWrite struct {
	Updates []HistoryUpdate
	// Skipped is added to the count of runs that the history has left out.
	Skipped int64
	// MaxSize bounds the sum of the entries' sizes. Zero removes them all.
	MaxSize int64
}

// HistoryPage has some entries of a queue's history, and describes the whole.
type HistoryPage struct {
	Entries []HistoryEntry
	Size    int64
	Keys    int
	// Oldest is when the oldest entry was written. That entry is the next to be evicted.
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
