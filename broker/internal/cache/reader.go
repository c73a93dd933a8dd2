package cache

import "time"

// Reader is what a queue needs of a [Subscription]. A simulated API server implements it too.
type Reader interface {
	Next(limit int) (Update, bool)
	Rewind(from string)
	List() (objects []*Object, version string)
	UnreadSince() time.Time
	Status() SubscriptionStatus
	Close()
}
