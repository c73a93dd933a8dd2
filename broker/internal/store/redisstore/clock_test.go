package redisstore

import (
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
)

// steppedClock is the server's own clock, plus an offset that is kept under the server's port. So a
// replica can have another clock than its primary.
const steppedClock = `return function()
	local time, port = redis.call('TIME'), string.match(redis.call('INFO', 'server'), 'tcp_port:(%d+)')
	return time[1] * 1000000 + time[2] + (redis.call('GET', 'offset:' .. port) or 0)
end`

var steppedClockScripts = loadScripts(map[string]string{"server_time": steppedClock})

// brokerOn returns a new broker's handle on a queue with the given leaseTTL.
func brokerOn(t *testing.T, url string, leaseTTL time.Duration) (*handle, *logBuffer) {
	s, log := openWith(t, Options{URL: url})
	s.scripts = steppedClockScripts
	eventually(t, "the server", func() bool { return s.Ping(t.Context()) == nil })
	spec := queue.Spec{InForce: queue.InForce{Manifest: []byte("manifest")}, Policy: queue.DefaultPolicy()}
	spec.Policy.LeaseTTL = leaseTTL
	q := s.Queue("q").(*handle)
	_, err := q.Configure(t.Context(), spec)
	check(t, err)
	return q, log
}

// clockFaults each return a URL, and a function that has it lead to a clock that is off by a step.
var clockFaults = map[string]func(t *testing.T, step time.Duration) (url string, strike func()){
	"a step": func(t *testing.T, step time.Duration) (string, func()) {
		server := redistest.Start(t)
		return server.URL, func() { server.Do("set", "offset:"+server.Port, step.Microseconds()) }
	},
	"a failover": func(t *testing.T, step time.Duration) (string, func()) {
		old := redistest.Start(t)
		next := old.StartReplica()
		sentinel := redistest.StartSentinel(t, old)
		sentinel.Await("master-link-status ok", "sentinel", "replicas", redistest.Master)
		return sentinelURL(sentinel), func() {
			old.Do("set", "offset:"+next.Port, step.Microseconds())
			next.Await("1", "exists", "offset:"+next.Port)
			old.Stop()
			eventually(t, "a failover", func() bool {
				return sentinel.Client().Do(t.Context(), "sentinel", "failover", redistest.Master).Err() == nil
			})
			next.Await("master", "role")
		}
	},
}

func TestAClockThatStepsForwardEndsNoLease(t *testing.T) {
	t.Parallel()
	for name, fault := range clockFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, strike := fault(t, 2*time.Hour)
			here, _ := brokerOn(t, url, time.Hour)
			there, log := brokerOn(t, url, time.Hour)
			add(t, here, "a")
			token := take(t, here, "a").Token
			strike()
			eventually(t, "the server", func() bool { return here.store.Ping(t.Context()) == nil && there.store.Ping(t.Context()) == nil })

			same(t, "another broker's leases", len(exchange(t, there, queue.Exchange{Requesters: []string{"other"}}).Deliveries), 0)
			same(t, "the warnings", log.count("clock has stepped"), 1)
			same(t, "the run's outcome counts", exchange(t, here, queue.Exchange{Outcomes: []queue.Outcome{{Key: "a", Token: token}}}).Settled, []bool{true})
			stats, err := here.Stats(t.Context())
			check(t, err)
			same(t, "the step that is shown", stats.ClockStep.Round(10*time.Minute), 2*time.Hour)
		})
	}
}

func TestAClockThatStepsBackStrandsNoKey(t *testing.T) {
	t.Parallel()
	for name, fault := range clockFaults {
		for broker, restarts := range map[string]bool{"the same broker": false, "a new broker": true} {
			t.Run(name+"/"+broker, func(t *testing.T) {
				t.Parallel()
				url, strike := fault(t, -time.Hour)
				q, _ := brokerOn(t, url, time.Second)
				add(t, q, "a")
				token := take(t, q, "a").Token
				if strike(); restarts {
					q, _ = brokerOn(t, url, time.Second)
				}
				eventually(t, "the dead worker's key", func() bool {
					x, err := q.Exchange(t.Context(), queue.Exchange{Requesters: []string{"heir"}})
					return err == nil && len(x.Deliveries) == 1 && x.Deliveries[0].Token > token
				})
			})
		}
	}
}

// A failover is when a call is most likely to be sent twice, and when the clock is most likely to change.
func TestAReplayDoesNotHideAStep(t *testing.T) {
	t.Parallel()
	url, strike := clockFaults["a step"](t, 2*time.Hour)
	q, _ := brokerOn(t, url, time.Hour)
	add(t, q, "a")
	token := take(t, q, "a").Token
	l, call := q.takeCallSlot(), packExchange(&queue.Exchange{})
	_, err := q.runOn(t.Context(), l, q.store.scripts.exchange, call)
	check(t, err)
	strike()
	_, err = q.send(t.Context(), l, q.store.scripts.exchange, call)
	check(t, err)

	same(t, "another worker's leases", len(exchange(t, q, queue.Exchange{Requesters: []string{"other"}}).Deliveries), 0)
	same(t, "the run's outcome counts", exchange(t, q, queue.Exchange{Outcomes: []queue.Outcome{{Key: "a", Token: token}}}).Settled, []bool{true})
}

func TestASlowCallIsNoStep(t *testing.T) {
	t.Parallel()
	began := time.Now()
	between := func(now queue.Time, sent, received time.Duration) reading {
		return reading{now, began.Add(sent), began.Add(received)}
	}
	first := between(at(0), 0, time.Millisecond)
	for name, c := range map[string]struct {
		next reading
		want time.Duration
	}{
		"a call that ran late":     {between(at(30), time.Second, 30*time.Second), 0},
		"an answer that came late": {between(at(1), time.Second, 30*time.Second), 0},
		"a step forward":           {between(at(21), time.Second, time.Second), 20 * time.Second},
		"a step back":              {between(at(-19), time.Second, time.Second), -20 * time.Second},
	} {
		same(t, name, first.stepTo(c.next).Round(time.Second), c.want)
	}
}
