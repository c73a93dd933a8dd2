// Package refusal says why a request was not carried out, in terms that a
// transport can turn into its own codes.
package refusal

import (
	"context"
	"errors"
	"fmt"

	"github.com/reconq/reconq/broker/internal/queue"
)

// The kinds of refusal. Package broker exports and describes them.
var (
	ErrInvalid      = errors.New("invalid request")
	ErrNotFound     = errors.New("not found")
	ErrExhausted    = errors.New("at a limit")
	ErrPrecondition = errors.New("not possible in this state")
	ErrDenied       = errors.New("denied")
	ErrUnavailable  = errors.New("unavailable")
)

type refusal struct {
	kind    error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// New returns an error of the given kind, whose text is the message alone.
func New(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

// NoQueue refuses a request for a queue that does not exist.
func NoQueue(name string) error {
	return New(ErrNotFound, "queue %.253q does not exist", name)
}

// FromStore converts a store's error to a refusal of the matching kind. It returns nil, a refusal or a
// cancellation unchanged.
func FromStore(name string, err error) error {
	_, refused := errors.AsType[*refusal](err)
	switch {
	case err == nil || refused || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, queue.ErrNoQueue):
		return NoQueue(name)
	case errors.Is(err, queue.ErrFull), errors.Is(err, queue.ErrOutOfMemory):
		return New(ErrExhausted, "queue %q: %v", name, err)
	case errors.Is(err, queue.ErrNewerFormat), errors.Is(err, queue.ErrNoGroups):
		return New(ErrPrecondition, "queue %q: %v", name, err)
	}
	return New(ErrUnavailable, "the broker cannot reach its store: %v", err)
}
