package convert

import (
	"strings"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// TailFilter returns a function that reports whether a key passes the request's filters. It refuses
// filters that no key can pass, because the empty output would look like an idle queue.
func TailFilter(req *pb.TailQueueRequest) (func(key string) bool, error) {
	only, namespace := req.GetKey(), req.GetNamespace()
	wants := func(key string) bool {
		return (only == "" || key == only) && (namespace == "" || queue.Namespace(key) == namespace)
	}
	if namespace != "" && (strings.Contains(namespace, "/") || queue.CheckKey(namespace+"/") != nil) {
		return nil, refusal.New(refusal.ErrInvalid,
			"%.80q cannot be a namespace, which is under %d bytes of UTF-8 without '/' or control characters", namespace, queue.MaxKeyBytes)
	}
	if only == "" {
		return wants, nil
	}
	if err := Keys(only); err != nil {
		return nil, err
	}
	if !wants(only) {
		return nil, refusal.New(refusal.ErrInvalid, "key %.80q is not in namespace %.80q; give the whole key, as NAMESPACE/NAME", only, namespace)
	}
	return wants, nil
}

var activityKinds = map[queue.ActivityKind]pb.ActivityKind{
	queue.EventAccepted: pb.ActivityKind_ACTIVITY_KIND_EVENT,
	queue.LeaseGranted:  pb.ActivityKind_ACTIVITY_KIND_LEASE,
	queue.RunAcked:      pb.ActivityKind_ACTIVITY_KIND_ACK,
	queue.RunNacked:     pb.ActivityKind_ACTIVITY_KIND_NACK,
	queue.RunReleased:   pb.ActivityKind_ACTIVITY_KIND_RELEASE,
	queue.LeaseExpired:  pb.ActivityKind_ACTIVITY_KIND_EXPIRY,
}

// Activities converts activities to their API messages. It leaves out kinds that only a later release knows.
func Activities(in []*queue.Activity) []*pb.Activity {
	out := make([]*pb.Activity, 0, len(in))
	for _, a := range in {
		if kind, known := activityKinds[a.Kind]; known {
			out = append(out, &pb.Activity{Time: Timestamp(a.Time), Kind: kind, Key: KeyInfo(a.Key, &a.Record), Worker: a.Worker})
		}
	}
	return out
}
