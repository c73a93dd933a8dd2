package mapper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconq/reconq/client/internal/route"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// fixture is a mapper with one handler, for watches in the namespaces "a" and "b".
type fixture struct {
	*Mapper
	t *testing.T

	mu        sync.Mutex
	forwarded []string
	blocked   Blocked
}

type noReads struct{}

func (noReads) Raise(map[string]string)   {}
func (noReads) Failures() (uint64, error) { return 0, nil }
func (noReads) BeginCall() func()         { return func() {} }

// newFixture takes a handler that is given an event such as "update x".
func newFixture(t *testing.T, handle func(event string, add func(string))) *fixture {
	f := &fixture{t: t}
	f.Mapper = New(Options{
		Hello: &pb.MapHello{}, Reads: noReads{}, Logger: logr.Discard(),
		Forward: func(_ string, key *pb.MappedKey) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.forwarded = append(f.forwarded, key.GetKey())
		},
		OnBlocked: func(b Blocked) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.blocked = b
		},
	})
	h := f.NewHandler("Thing", func(add func(*pb.MappedKey)) toolscache.ResourceEventHandler {
		on := func(event string, object any) {
			name, _ := toolscache.DeletionHandlingMetaNamespaceKeyFunc(object)
			handle(event+" "+name, func(key string) { add(&pb.MappedKey{Key: key}) })
		}
		return toolscache.ResourceEventHandlerDetailedFuncs{
			AddFunc:    func(object any, listed bool) { on(map[bool]string{false: "create", true: "list"}[listed], object) },
			UpdateFunc: func(_, object any) { on("update", object) },
			DeleteFunc: func(object any) {
				_, unknown := object.(toolscache.DeletedFinalStateUnknown)
				on(map[bool]string{false: "delete", true: "vanish"}[unknown], object)
			},
		}
	})
	for _, namespace := range []string{"a", "b"} {
		f.Declare(&pb.ObjectScope{Kind: "Thing", Namespace: namespace}, func(o *pb.Object) (client.Object, error) {
			if string(o.GetData()) == "garbled" {
				return nil, errors.New("cannot decode garbled")
			}
			return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: string(o.GetData())}}, nil
		}, h)
	}
	t.Cleanup(h.late.close)
	return f
}

func echo(event string, add func(string)) { add(event) }

func object(name string) *pb.Object { return &pb.Object{Data: []byte(name)} }
func create(name string) *pb.Change { return &pb.Change{New: object(name)} }

// answers maps a batch, and gives each result as its keys and its error.
func (f *fixture) answers(watch uint32, changes ...*pb.Change) (answers []string) {
	f.mapBatch(&pb.ChangeBatch{Watch: watch, Changes: changes}, func(r *pb.MapResult) bool {
		var parts []string
		for _, key := range r.GetKeys() {
			parts = append(parts, key.GetKey())
		}
		if r.GetError() != "" {
			parts = append(parts, r.GetError())
		}
		answers = append(answers, strings.Join(parts, ", "))
		return true
	})
	return answers
}

func (f *fixture) expectForwarded(want ...string) {
	f.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	expect(f.t, f.forwarded, want...)
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEachChangeGivesItsEventOrAnErrorThatQuotesNothing(t *testing.T) {
	f := newFixture(t, func(event string, add func(string)) {
		if add(event); event == "create bad" {
			panic("a secret")
		}
	})
	x := object("x")
	expect(t, f.answers(0, create("bad"), create("garbled"), create("x"), &pb.Change{New: x, Listed: true},
		&pb.Change{Old: x, New: x, Listed: true}, &pb.Change{Old: x}, &pb.Change{Old: x, Listed: true}),
		"create bad, "+errPanic.Error(), errDecode.Error(), "create x", "list x", "update x", "delete x", "vanish x")
}

func TestASlowHandlerSucceedsInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(event string, add func(string)) {
			if strings.Contains(event, "slow") {
				add("early")
				time.Sleep(10 * time.Second)
			}
			add(event)
		})
		start, slow := time.Now(), "early, "+errSlow.Error()
		expect(t, f.answers(0, create("slow"), &pb.Change{Old: object("slow")}, create("slow"), create("slow2"), create("x")),
			slow, errStillRunning.Error(), errStillRunning.Error(), slow, "create x")
		if took := time.Since(start); took != callLimit+shortCallLimit {
			t.Errorf("the batch took %v", took)
		}
		time.Sleep(10 * time.Second)
		expect(t, f.answers(0, create("y"), create("slow")), "create y", "early, create slow")
		f.expectForwarded()

		// The other change has gone to another worker.
		time.Sleep(keepFor)
		f.expectForwarded("early", "create slow2")
	})
}

func TestTwoSlowHandlersOfOneWatchSucceedInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(key string, takes time.Duration) *fixture {
			return newFixture(t, func(_ string, add func(string)) {
				time.Sleep(takes)
				add(key)
			})
		}
		f := slow("first", 3*time.Second)
		f.watches[0] = append(f.watches[0], slow("second", 10*time.Second).watches[0]...)
		f.answers(0, create("x"))
		time.Sleep(3 * time.Second)
		expect(t, f.answers(0, create("x")), "first, "+errStillRunning.Error())
		time.Sleep(10 * time.Second)
		expect(t, f.answers(0, create("x")), "first, second")
	})
}

func TestTheCallsThatAreLeftRunningAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		f := newFixture(t, func(string, func(string)) {
			calls.Add(1)
			<-t.Context().Done()
		})
		var changes []*pb.Change
		for i := range maxRunningLate + 2 {
			changes = append(changes, create(fmt.Sprint(i)))
		}
		expect(t, f.answers(0, changes...)[maxRunningLate-1:], errSlow.Error(), errTooManyLate.Error(), errTooManyLate.Error())
		if calls.Load() != maxRunningLate {
			t.Errorf("the handler was called %d times", calls.Load())
		}
	})
}

func TestTwoWatchesTakeTurnsAtOneHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int64
		f := newFixture(t, func(_ string, add func(string)) {
			add(fmt.Sprint(running.Add(1), " running"))
			time.Sleep(time.Second)
			running.Add(-1)
		})
		var wg sync.WaitGroup
		for watch := range uint32(2) {
			wg.Go(func() { expect(t, f.answers(watch, create("x"), create("y")), "1 running", "1 running") })
		}
		wg.Wait()
	})
}

func TestAKeyThatComesAfterItsCallIsNotTakenForTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(event string, add func(string)) {
			if event == "create x" {
				time.AfterFunc(time.Millisecond, func() { add("afterwards") })
			} else {
				time.Sleep(time.Second)
			}
		})
		expect(t, f.answers(0, create("x"), create("y")), "", "")
		f.expectForwarded("afterwards")
	})
}

// scriptedBroker hands its streams to the test, which ends them as a real broker will not on request.
type scriptedBroker struct {
	pb.UnimplementedObjectServiceServer
	streams chan *scriptedStream
}

type scriptedStream struct {
	pb.ObjectService_MapServer
	t   *testing.T
	end chan error
}

func (b *scriptedBroker) Map(stream pb.ObjectService_MapServer) error {
	s := &scriptedStream{ObjectService_MapServer: stream, end: make(chan error, 1)}
	select {
	case b.streams <- s:
	case <-stream.Context().Done():
	}
	select {
	case err := <-s.end:
		return err
	case <-stream.Context().Done():
		return nil
	}
}

// serve runs the mapper, and returns what waits for its next stream.
func (f *fixture) serve() (next func() *scriptedStream) {
	listener, server, b := bufconn.Listen(1<<20), grpc.NewServer(), &scriptedBroker{streams: make(chan *scriptedStream)}
	pb.RegisterObjectServiceServer(server, b)
	dialer := grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })
	var err error
	if f.Brokers, err = route.Parse("passthrough:///broker", nil, []grpc.DialOption{dialer}); err != nil {
		f.t.Fatal(err)
	}
	var serving, running sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	running.Go(func() { f.Run(f.t.Context()) })
	f.t.Cleanup(func() {
		running.Wait()
		server.Stop()
		serving.Wait()
	})
	return func() *scriptedStream {
		s := <-b.streams
		s.t = f.t
		return s
	}
}

func (s *scriptedStream) send(r *pb.MapResponse) {
	s.t.Helper()
	if err := s.Send(r); err != nil {
		s.t.Fatal(err)
	}
	synctest.Wait()
}

func batch(id uint64, names ...string) *pb.MapResponse {
	b := &pb.ChangeBatch{Id: id}
	for _, name := range names {
		b.Changes = append(b.Changes, create(name))
	}
	return &pb.MapResponse{Batch: b}
}

// results returns those of the next request that has any, or none once the worker has closed its side.
func (s *scriptedStream) results() []*pb.MapResult {
	s.t.Helper()
	for {
		request, err := s.Recv()
		if err != nil && !errors.Is(err, io.EOF) {
			s.t.Fatal(err)
		}
		if err != nil || len(request.GetResults()) > 0 {
			return request.GetResults()
		}
	}
}

func TestKeysThatASilentBrokerHasNotConfirmedAreForwarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, echo)
		next := f.serve()
		s := next()
		s.send(batch(1, "x"))
		s.send(batch(2, "y"))
		s.send(&pb.MapResponse{Stored: []uint64{1}})
		f.expectForwarded()
		start := time.Now()
		next()
		if took := time.Since(start); took != silenceLimit {
			t.Errorf("the next stream came after %v", took)
		}
		f.expectForwarded("create y")
	})
}

func TestAReconnectAnswersTheBatchFirstAndSendsResultsAsTheyCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(event string, add func(string)) {
			time.Sleep(time.Second - time.Millisecond)
			add(event)
		})
		next := f.serve()
		s := next()
		s.send(batch(1, "x", "y"))
		s.send(&pb.MapResponse{Reconnect: true})
		if counts := []int{len(s.results()), len(s.results()), len(s.results())}; !slices.Equal(counts, []int{1, 1, 0}) {
			t.Errorf("the requests had %v results", counts)
		}
		s.send(&pb.MapResponse{Stored: []uint64{1}})
		s.end <- nil
		next()
		f.expectForwarded()
	})
}

func TestALargeChangeComesAndALargeResultIsSplit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 5000 // They are more than the 4 MiB that one message may have.
		f := newFixture(t, func(_ string, add func(string)) {
			for i := range keys {
				add(fmt.Sprintf("%01000d", i))
			}
		})
		s := f.serve()()
		s.send(batch(1, strings.Repeat("x", 5<<20)))
		got := 0
		for more := true; more; {
			for _, r := range s.results() {
				for _, key := range r.GetKeys() {
					if key.GetKey() != fmt.Sprintf("%01000d", got) {
						t.Fatalf("key %d is out of place", got)
					}
					got++
				}
				more = r.GetMore()
			}
		}
		if got != keys {
			t.Errorf("got %d keys, want %d", got, keys)
		}
	})
}

func TestOnlyARefusalStopsTheKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, echo)
		check := func(want Obstacle, message string) {
			t.Helper()
			synctest.Wait()
			f.mu.Lock()
			got := f.blocked
			f.mu.Unlock()
			if got.Obstacle != want || !strings.Contains(got.Message, message) || f.Gate.keys.IsOpen() != (want == None) {
				t.Errorf("got %v with the gate open: %t, want obstacle %d with %q", got, f.Gate.keys.IsOpen(), want, message)
			}
		}
		active, starting := &pb.MapWatchStatus{State: pb.WatchState_WATCH_STATE_ACTIVE}, &pb.MapWatchStatus{Reason: "Starting"}
		next := f.serve()
		s := next()
		tell := func(second *pb.MapWatchStatus) {
			s.send(&pb.MapResponse{Watches: []*pb.MapWatchStatus{active, second}})
		}
		fail := func(code codes.Code, d time.Duration) {
			for start := time.Now(); time.Since(start) <= d; s = next() {
				s.end <- status.Error(code, "no")
			}
		}
		tell(starting)
		check(Pending, "Starting")
		tell(active)
		check(None, "")
		fail(codes.Unimplemented, time.Second)
		fail(codes.Unavailable, 10*time.Second)
		tell(starting)
		check(None, "")
		tell(&pb.MapWatchStatus{Refused: true, Message: "add this rule"})
		check(Refused, "add this rule")
		for code, want := range map[codes.Code]Blocked{codes.Unimplemented: {Refused, "too old"}, codes.PermissionDenied: {Denied, "no"}} {
			tell(active)
			check(None, "")
			fail(code, 2*outageAfter)
			check(want.Obstacle, want.Message)
		}
	})
}
