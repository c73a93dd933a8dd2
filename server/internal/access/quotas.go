package access

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

// forgetAfter is how long a caller without a stream is remembered.
const forgetAfter = time.Minute

// Limits bound what one caller may ask of one broker.
type Limits struct {
	// Streams is how many it may have open.
	Streams int
	// Requests is how many calls it may make a second, and how many messages its
	// streams may bring.
	Requests int
}

type quotas struct {
	Limits

	mu       sync.Mutex
	byCaller map[string]*quota
	swept    time.Time
}

type quota struct {
	caller          string
	calls, messages *rate.Limiter
	// The lock of the quotas guards these.
	streams int
	used    time.Time
}

// charge counts a call.
func (all *quotas) charge(caller string) (*quota, error) {
	now := time.Now()
	all.mu.Lock()
	defer all.mu.Unlock()
	if now.Sub(all.swept) > forgetAfter {
		all.swept = now
		maps.DeleteFunc(all.byCaller, func(_ string, q *quota) bool { return q.streams == 0 && now.Sub(q.used) > forgetAfter })
	}
	q := all.byCaller[caller]
	if q == nil {
		perSecond := rate.Limit(all.Requests)
		q = &quota{caller: caller, calls: rate.NewLimiter(perSecond, all.Requests), messages: rate.NewLimiter(perSecond, all.Requests)}
		all.byCaller[caller] = q
	}
	if q.used = now; !q.calls.AllowN(now, 1) {
		return nil, tooFast("%q has passed the limit of %d calls a second", caller, all.Requests)
	}
	return q, nil
}

// tooFast has a RetryInfo, which tells a client that the request itself is not at fault.
func tooFast(format string, args ...any) error {
	s, err := status.Newf(codes.ResourceExhausted, format, args...).WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(time.Second)})
	if err != nil {
		return err
	}
	return s.Err()
}

func (all *quotas) open(q *quota) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if q.streams >= all.Streams {
		return status.Errorf(codes.ResourceExhausted, "%q is at the limit of %d open streams", q.caller, all.Streams)
	}
	q.streams++
	return nil
}

func (all *quotas) close(q *quota) {
	all.mu.Lock()
	defer all.mu.Unlock()
	q.streams--
}
