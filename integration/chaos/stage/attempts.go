package stage

import (
	"errors"
	"net/http"
	"syscall"
	"time"
)

// attempts finds the earliest time at which a write can have been made. It is a
// transport because client-go repeats some requests by itself. It serves one write at a time.
type attempts struct {
	next http.RoundTripper
	// earliest is the start of the first attempt that may have committed, or else zero.
	earliest time.Time
}

func (a *attempts) RoundTrip(request *http.Request) (*http.Response, error) {
	start := time.Now()
	response, err := a.next.RoundTrip(request)
	status := 0
	if err == nil {
		status = response.StatusCode
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED), status/100 == 4, status == http.StatusServiceUnavailable:
		// It was turned away.
	case a.earliest.IsZero(), status/100 == 2 && request.Method != http.MethodPatch:
		// A create or a delete succeeds only once, so no earlier attempt made it.
		a.earliest = start
	}
	return response, err
}
