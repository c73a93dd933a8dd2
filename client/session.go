package client

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// maxOutcomes keeps a request to what a broker settles in one step.
	maxOutcomes = 256
	// minPatience is the least time that a broker has to answer a ping.
	minPatience = time.Second
	// denialPatience is how long a worker that has been served keeps retrying after a broker denies access.
	denialPatience = 10 * time.Second
	// defaultHeartbeat is used until a broker sends its own interval.
	defaultHeartbeat = time.Second
)

// workerSession is the state of the protocol on the worker's current stream.
type workerSession struct {
	*workStream
	canSend   bool
	greeted   bool
	answered  bool
	since     instant // when the broker first answered
	credits   int     // granted, and neither used nor taken back
	drainSent bool
	compact   bool     // the broker reads plain acks in their short form
	kinds     []string // the watched kinds that the broker has been told

	heartbeat time.Duration
	pinged    instant
	pingOwed  bool    // the next request pings and renews
	answerBy  instant // when the broker counts as silent
	renewing  bool    // only a renewal's receipt counts as an answer
}

func (w *worker) connect() {
	w.leases.resend()
	w.session = workerSession{
		workStream: openStream(w.base, &w.streams, w.brokers, w.rotation),
		heartbeat:  defaultHeartbeat, pingOwed: true, answerBy: never,
	}
}

func (w *worker) disconnect() {
	if w.session.answered {
		w.session.leave()
	} else {
		w.session.abort()
	}
}

func (w *worker) replaceSession() {
	if w.session.answered {
		w.rotation.Served(w.now() - w.session.since)
	}
	w.connect()
}

// reconnect replaces a stream that has ended, unless another would end the same way.
func (w *worker) reconnect(cause error) error {
	s := &w.session
	code := status.Code(cause)
	denied := code == codes.Unauthenticated || code == codes.PermissionDenied
	// Once a worker has been served, a refusal may only mean that its credentials or its
	// rights are being replaced.
	if denied && w.deniedUntil == never {
		w.deniedUntil = w.now() + denialPatience
	}
	denied = denied && w.now() >= w.deniedUntil
	if denied || code == codes.InvalidArgument {
		return codedError{fmt.Errorf("%v refused to serve queue %q: %s", s.address, w.queue, status.Convert(cause).Message()), code}
	}
	w.trouble(explainUnimplemented(cause))
	w.replaceSession()
	return nil
}

// trouble logs a stream's failure, and updates the worker's state.
func (w *worker) trouble(err error) {
	w.notices.trouble(w.log, w.session.address, err)
	w.state.trouble(w.session.address, err, w.now())
}

// nextPing returns when the next ping is due. None is due before the broker's first answer, because the
// stream has its own timeout for that.
func (w *worker) nextPing() instant {
	s := &w.session
	if !s.answered || s.pingOwed {
		return never
	}
	return min(s.pinged+s.heartbeat, w.leases.renewBy)
}

// ping asks for a ping in the next request. The timeout for the answer starts now and not when the request
// is sent, because a dead connection also blocks sending.
func (w *worker) ping(now instant) {
	s := &w.session
	s.pingOwed = true
	if !s.answered {
		return
	}
	patience := max(s.heartbeat, minPatience)
	if w.stopping {
		patience = minPatience
	}
	s.answerBy = min(s.answerBy, now+patience)
}

// freeCredits counts the free handlers that have not yet been offered to the broker. It is zero until the
// broker has answered. Otherwise a frozen broker that resumes would lease keys to a stream that the worker
// has already left.
func (w *worker) freeCredits() int {
	if w.stopping || !w.session.answered {
		return 0
	}
	return max(0, w.concurrency-len(w.leases.running)-len(w.leases.unsent)-w.session.credits)
}

func (w *worker) hasNews() bool {
	s := &w.session
	return s.pingOwed || len(w.leases.unsent) > 0 || w.freeCredits() > 0 || w.stopping && !s.drainSent
}

func (w *worker) send() {
	s, now := &w.session, w.now()
	request := &reconqv1.WorkRequest{Stamp: uint64(now)}
	s.addOutcomes(request, w.leases.takeUnsent(maxOutcomes))
	credits := w.freeCredits()
	request.Credits = uint32(credits)
	s.credits += credits
	if !s.greeted {
		s.greeted = true
		request.Hello = &reconqv1.Hello{Queue: w.queue, Worker: w.name, Concurrency: uint32(w.concurrency), Application: w.application, Compact: true}
	}
	if s.pingOwed {
		request.Ping, request.Renewals = true, w.leases.renewals()
		if kinds := w.kinds.read(w.watchedKinds, w.log); !slices.Equal(kinds, s.kinds) {
			s.kinds, request.WatchedKinds = kinds, &reconqv1.KindList{Kinds: kinds}
		}
		w.ping(now)
		s.pingOwed, s.pinged = false, now
		s.renewing = s.renewing || len(request.Renewals) > 0
	}
	if w.stopping && !s.drainSent {
		request.Drain, s.drainSent = true, true
	}
	s.canSend = false
	s.requests <- request
}

func (s *workerSession) addOutcomes(request *reconqv1.WorkRequest, outcomes []*reconqv1.Outcome) {
	if !s.compact {
		request.Outcomes = outcomes
		return
	}
	request.AckedKeys, request.AckedTokens = make([]string, 0, len(outcomes)), make([]uint64, 0, len(outcomes))
	for _, o := range outcomes {
		if o.GetResult() == plainAck && o.Priority == nil && len(o.GetWrites()) == 0 && !o.GetUnversionedWrite() {
			request.AckedKeys, request.AckedTokens = append(request.AckedKeys, o.GetKey()), append(request.AckedTokens, o.GetToken())
		} else {
			request.Outcomes = append(request.Outcomes, o)
		}
	}
}

func (w *worker) receive(response *reconqv1.WorkResponse) {
	s, now := &w.session, w.now()
	stamp := instant(min(response.GetStamp(), uint64(now)))
	first := !s.answered
	if first {
		s.answered, s.compact, s.since, w.deniedUntil = true, response.GetCompact(), now, never
		w.notices.connected(w.log, s.address)
	}
	if interval := response.GetHeartbeatInterval().AsDuration(); interval > 0 {
		s.heartbeat = min(interval, maxDuration)
	}
	if response.GetStatus() != nil {
		w.notices.status(w.log, response.GetStatus())
	}
	w.state.answered(response, first)
	w.notices.missingKinds(w.log, w.state.current.MissingKinds)
	// A broker that answers pings but not renewals counts as silent.
	if !s.renewing || len(response.GetRenewalReceipts()) > 0 {
		s.renewing, s.answerBy = false, never
		if s.pingOwed {
			w.ping(now)
		}
	}

	for _, token := range response.GetAcceptedOutcomes() {
		delete(w.leases.unconfirmed, token)
	}
	for _, receipt := range response.GetOutcomeReceipts() {
		delete(w.leases.unconfirmed, receipt.GetToken())
	}
	for _, receipt := range response.GetRenewalReceipts() {
		w.leases.renewed(receipt, stamp, now)
	}
	w.admit(response, stamp)
	// These come after the deliveries, since one may name a delivery of this response.
	for _, interrupt := range response.GetInterrupts() {
		w.leases.interrupt(interrupt)
	}

	if response.GetDrained() {
		s.credits = 0
	}
	if response.GetReconnect() {
		w.log.Debug("The broker asked for a new stream", "broker", s.address.String())
		s.leave()
		w.replaceSession()
	}
}

func (w *worker) admit(response *reconqv1.WorkResponse, stamp instant) {
	if len(response.GetDeliveries()) == 0 {
		return
	}
	var versions map[string]string
	if list := response.GetReadVersions(); len(list) > 0 {
		versions = make(map[string]string, len(list))
		for _, v := range list {
			versions[v.GetResource()] = v.GetResourceVersion()
		}
	}
	var (
		now   = w.now()
		term  *reconqv1.Term
		cause *reconqv1.Cause
	)
	for _, d := range response.GetDeliveries() {
		term, cause = cmp.Or(d.GetTerm(), term), cmp.Or(d.GetCause(), cause)
		w.session.credits = max(0, w.session.credits-1)
		if w.stopping || (len(w.leases.running) >= w.concurrency && w.leases.running[d.GetKey()] == nil) {
			w.leases.settle(&reconqv1.Outcome{Key: d.GetKey(), Token: d.GetToken(), Result: released})
			continue
		}
		w.leases.admit(Delivery{
			Queue: w.queue, Key: d.GetKey(), Token: d.GetToken(),
			Attempt: int(d.GetAttempt()), Priority: int(d.GetPriority()), Events: int(d.GetEventCount()),
			Cause: Cause{
				Watch: cause.GetWatch(), Event: cause.GetEvent(),
				Object: cause.GetObject(), ResourceVersion: cause.GetResourceVersion(),
			},
			ReadVersions: versions, ReadLive: d.GetReadLive(), Group: d.GetGroup(),
		}, d.GetTraceparent(), term, stamp, now)
	}
}
