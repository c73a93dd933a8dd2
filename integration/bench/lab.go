package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// settings are what the command line tells the measures.
type settings struct {
	scale float64
	// baseline is the path of an earlier reconqd, or is empty.
	baseline string
}

// lab owns the servers and processes of a measure.
type lab struct {
	settings
	// reconqd returns the path of the broker to run.
	reconqd func(context.Context) (string, error)
	// brokerFlags go to each broker, and credentials to each client.
	brokerFlags []string
	credentials []client.Option

	dir      string
	cleanups []func()
}

func newLab(s settings) (*lab, error) {
	dir, err := os.MkdirTemp("", "reconq-bench-")
	return &lab{settings: s, reconqd: testenv.Reconqd, dir: dir, cleanups: []func(){func() { _ = os.RemoveAll(dir) }}}, err
}

// bench returns a lab for one trial, whose close leaves l's own servers running.
func (l *lab) bench() *lab { return &lab{settings: l.settings, reconqd: l.reconqd, dir: l.dir} }

func (l *lab) onClose(cleanup func()) { l.cleanups = append(l.cleanups, cleanup) }

func (l *lab) close() {
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
	l.cleanups = nil
}

// scaled returns the number to use in place of a full-size one.
func (l *lab) scaled(n int) int { return max(1, int(float64(n)*l.scale)) }

func (l *lab) start(path string, args ...string) (*testenv.Process, error) {
	p, err := testenv.StartProcess(testenv.Command{Path: path, Args: args})
	if err == nil {
		l.onClose(p.Kill)
	}
	return p, err
}

// startRole runs this program again, as one of roles.
func (l *lab) startRole(args ...string) (*testenv.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return l.start(self, args...)
}

// store is a Redis server and a client of it.
type store struct {
	server *testenv.Redis
	*redis.Client
}

func (l *lab) startRedis(ctx context.Context) (*store, error) {
	server, err := testenv.StartRedis(ctx)
	if err != nil {
		return nil, err
	}
	s := &store{server, redis.NewClient(&redis.Options{Addr: server.Addr})}
	l.onClose(func() {
		_ = s.Close()
		_ = server.Stop()
	})
	return s, nil
}

// broker is a reconqd process and a client of it.
type broker struct {
	process *testenv.Process
	addr    string
	*client.Client
}

// queueName is the one queue that a broker under test has.
const queueName = "bench"

var servingLine = regexp.MustCompile(`msg=serving grpc=(\S+)`)

// startBroker runs reconqd with one queue, whose spec is given in YAML, and waits
// until that is active.
func (l *lab) startBroker(ctx context.Context, s *store, spec string, flags ...string) (*broker, error) {
	reconqd, err := l.reconqd(ctx)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(l.dir, "*.yaml")
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	spec = strings.ReplaceAll(spec, "\n", "\n  ")
	if _, err := fmt.Fprintf(file, "apiVersion: reconq.dev/v1\nkind: ReconcileQueue\nmetadata: {name: %s}\nspec:\n  %s\n", queueName, spec); err != nil {
		return nil, err
	}
	b, flags := &broker{}, append(flags, l.brokerFlags...)
	if b.process, err = l.start(reconqd, append(flags, "--config", file.Name(), "--redis", s.server.URL, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")...); err != nil {
		return nil, err
	}
	serving, err := b.process.WaitForLog(ctx, servingLine)
	if err != nil {
		return nil, err
	}
	b.addr = serving[1]
	if b.Client, err = l.connect(b.addr); err != nil {
		return nil, err
	}
	return b, b.waitFor(ctx, func(q *pb.Queue) bool { return q.GetStatus().GetState() == pb.QueueState_QUEUE_STATE_ACTIVE })
}

// startQueue runs a broker on a Redis of its own.
func (l *lab) startQueue(ctx context.Context, spec string, flags ...string) (*store, *broker, error) {
	s, err := l.startRedis(ctx)
	if err != nil {
		return nil, nil, err
	}
	b, err := l.startBroker(ctx, s, spec, flags...)
	return s, b, err
}

func (l *lab) connect(addrs ...string) (*client.Client, error) {
	c, err := client.New(strings.Join(addrs, ","), append(l.credentials, client.WithLogger(slog.New(slog.DiscardHandler)))...)
	if err == nil {
		l.onClose(func() { _ = c.Close() })
	}
	return c, err
}

// work runs a handler in this process until the lab closes.
func (l *lab) work(ctx context.Context, c *client.Client, concurrency int, h client.Handler) {
	ctx, stop := context.WithCancel(ctx)
	l.onClose(stop)
	// A worker that fails leaves keys behind, and whoever waits for those says so.
	go func() { _ = c.Work(ctx, queueName, h, client.Concurrency(concurrency), client.ShutdownGrace(0)) }()
}

func (b *broker) describe(ctx context.Context) (*pb.Queue, error) {
	resp, err := b.Operator().GetQueue(ctx, &pb.GetQueueRequest{Queue: queueName})
	return resp.GetQueue(), err
}

// patience bounds every wait, so that a benchmark that hangs ends by itself.
const patience = 5 * time.Minute

// waitFor polls the queue until it passes a test.
func (b *broker) waitFor(ctx context.Context, test func(*pb.Queue) bool) error {
	return poll(ctx, 2*time.Millisecond, func(ctx context.Context) error {
		q, err := b.describe(ctx)
		if err == nil && !test(q) {
			err = fmt.Errorf("the queue is still %v", q)
		}
		return err
	})
}

// poll repeats a check until it passes, ever less often, so that a long wait takes
// little from what is being measured.
func poll(ctx context.Context, interval time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for start := time.Now(); ; {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(max(interval, time.Since(start)/100)):
		}
	}
}

// await returns once done is closed.
func await(ctx context.Context, what string, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		return fmt.Errorf("gave up waiting for %s", what)
	}
}

// usage returns the CPU seconds that processes have used, and their resident bytes.
// Those leave out the program's own file, which is larger for a peer that this program
// plays. It needs Linux.
func usage(processes ...*testenv.Process) (cpu, resident float64, err error) {
	for _, p := range processes {
		proc, err := procfs.NewProc(p.PID())
		if err != nil {
			return 0, 0, err
		}
		stat, err := proc.Stat()
		if err != nil {
			return 0, 0, err
		}
		status, err := proc.NewStatus()
		if err != nil {
			return 0, 0, err
		}
		cpu, resident = cpu+stat.CPUTime(), resident+float64(status.RssAnon)
	}
	return cpu, resident, nil
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
