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
	// Streams is how many streams the caller may have open. Lists of objects have a separate limit of the same size.
	Streams int
	// Requests is how many calls the caller may make per second. It also limits the messages per second on
	// the caller's streams.
	Requests int
	// Reads is how many reads of objects the caller may make per second. They do not count as Requests.
	Reads int
}

// traffic is a kind of call with a quota of its own, so that a caller's reads never keep
// it from taking and settling keys.
type traffic int

const (
	calls traffic = iota
	reads
)

func (t traffic) String() string { return [...]string{calls: "calls", reads: "reads"}[t] }

// account names a quota.
type account struct {
	caller  string
	traffic traffic
}

type quotas struct {
	Limits

	mu       sync.Mutex
	byCaller map[account]*quota
	swept    time.Time
}

type quota struct {
	account
	calls, messages *rate.Limiter
	// The lock of the quotas guards these.
	streams int
	used    time.Time
}

// charge counts a call.
func (all *quotas) charge(a account) (*quota, error) {
	now := time.Now()
	all.mu.Lock()
	defer all.mu.Unlock()
	if now.Sub(all.swept) > forgetAfter {
		all.swept = now
		maps.DeleteFunc(all.byCaller, func(_ account, q *quota) bool { return q.streams == 0 && now.Sub(q.used) > forgetAfter })
	}
	limit := all.Requests
	if a.traffic == reads {
		limit = all.Reads
	}
	q := all.byCaller[a]
	if q == nil {
		perSecond := rate.Limit(limit)
		q = &quota{account: a, calls: rate.NewLimiter(perSecond, limit), messages: rate.NewLimiter(perSecond, limit)}
		all.byCaller[a] = q
	}
	if q.used = now; !q.calls.AllowN(now, 1) {
		return nil, tooFast("%q has passed the limit of %d %s a second", a.caller, limit, a.traffic)
	}
	return q, nil
}

// tooFast returns a ResourceExhausted error with a RetryInfo, which tells a client that the request itself
// is not at fault.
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
