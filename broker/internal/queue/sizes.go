package queue

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The sizes past which a request is refused.
const (
	MinPriority = -100
	MaxPriority = 100
	MaxDuration = 87600 * time.Hour

	MaxKeyBytes    = 1024
	MaxHolderBytes = 253
	MaxGroupBytes  = 253
	// MaxReasonBytes is where the reason for a group's hold is cut.
	MaxReasonBytes = 256
	// MaxKindBytes fits a kind, a dot and a group, and MaxKinds bounds those that a worker names.
	MaxKindBytes = 317
	MaxKinds     = 256
	// MaxWriterBytes and MaxVersionBytes bound a cause's writers and its resourceVersion.
	MaxWriterBytes  = 128
	MaxVersionBytes = 64
	// MaxErrorBytes is where error text is cut. It is never refused.
	MaxErrorBytes = 2048
	// MaxRequestItems bounds the keys, outcomes or renewals of one request, and
	// the credits of one stream.
	MaxRequestItems = 10_000
	// MaxRequestVersions bounds the read versions of one request or outcome.
	MaxRequestVersions = 64
)

// BatchSize bounds the keys that one atomic step of a store handles, and with
// that how long the step holds up everything else.
const BatchSize = 256

// CheckKey says why a string cannot be a key.
func CheckKey(key string) error { return checkText("key", key, MaxKeyBytes) }

// CheckGroup says why a string cannot be a group's name.
func CheckGroup(name string) error {
	if name == "" {
		return nil
	}
	return checkText("group", name, MaxGroupBytes)
}

// CheckHolder says why a string cannot be a worker's name.
func CheckHolder(name string) error { return checkText("worker name", name, MaxHolderBytes) }

// CheckApplication says why a string cannot be an application's name.
func CheckApplication(name string) error { return checkText("application", name, MaxHolderBytes) }

// CheckRevision says why a string cannot be a worker's revision.
func CheckRevision(name string) error { return checkText("revision", name, MaxHolderBytes) }

// CheckKind says why a string cannot name a kind.
func CheckKind(kind string) error { return checkText("kind", kind, MaxKindBytes) }

// TextOrNone returns s if it is valid UTF-8 of at most limit bytes without control characters, and otherwise "".
func TextOrNone(s string, limit int) string {
	if s == "" || checkText("text", s, limit) != nil {
		return ""
	}
	return s
}

func checkText(what, s string, limit int) error {
	switch {
	case s == "":
		return fmt.Errorf("%s is empty; it must be 1 to %d bytes", what, limit)
	case len(s) > limit:
		return fmt.Errorf("%s %.40q... is %d bytes; the limit is %d", what, s, len(s), limit)
	case !utf8.ValidString(s):
		return fmt.Errorf("%s %.80q is not valid UTF-8", what, s)
	case strings.ContainsFunc(s, unicode.IsControl):
		return fmt.Errorf("%s %.80q has a control character", what, s)
	}
	return nil
}

// CheckPriority says why a number cannot be a priority.
func CheckPriority(priority int) error {
	if priority < MinPriority || priority > MaxPriority {
		return fmt.Errorf("priority %d is outside %d to %d", priority, MinPriority, MaxPriority)
	}
	return nil
}

// CheckDuration says why a duration cannot be waited for.
func CheckDuration(d time.Duration) error {
	if d < 0 {
		return errors.New("duration is negative")
	}
	if d > MaxDuration {
		return fmt.Errorf("duration is past the limit of %.0fh", MaxDuration.Hours())
	}
	return nil
}

// CleanError makes text valid UTF-8 of at most MaxErrorBytes.
func CleanError(text string) string { return Cut(text, MaxErrorBytes) }

// Cut makes text valid UTF-8 of at most limit bytes.
func Cut(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return strings.Clone(text[:limit])
}
