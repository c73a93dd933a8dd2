package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// failover kills one of two replicas and edits an object at once. The gap is from just
// before the kill to the start of that object's handler. A trial does so to the broker
// that the worker uses, to the other broker, and to controller-runtime's leader.
var failover = measure{
	name:  "failover",
	worst: []string{"usedReruns", "otherReruns"},
	setup: func(ctx context.Context, l *lab) (trial, error) {
		t := &failoverTrial{lab: l, objects: l.scaled(10_000)}
		var err error
		t.cluster, err = l.clusterOfConfigMaps(ctx, t.objects)
		return t.run, err
	},
	rows: func(m figures) []row {
		gap := max(m["usedGap"], m["otherGap"])
		reruns := single("failover, unchanged objects re-run", max(m["usedReruns"], m["otherReruns"]), "", atMost(0))
		reruns.Measure += " (" + peerName + ": " + amount(m["peerReruns"], "") + ")"
		return []row{
			compare("failover gap", gap, peerName+", warm standby", m["peerGap"], "ms", atMost(1.0/50)),
			single("failover gap", gap, "ms", atMost(350)),
			reruns,
		}
	},
}

type failoverTrial struct {
	lab       *lab
	cluster   *kubeCluster
	objects   int
	elections int
}

func (t *failoverTrial) run(ctx context.Context) (got figures, err error) {
	got = figures{}
	if got["usedGap"], got["usedReruns"], err = t.killBroker(ctx, true); err != nil {
		return nil, fmt.Errorf("kill the worker's broker: %w", err)
	}
	if got["otherGap"], got["otherReruns"], err = t.killBroker(ctx, false); err != nil {
		return nil, fmt.Errorf("kill the other broker: %w", err)
	}
	if got["peerGap"], got["peerReruns"], err = t.killLeader(ctx); err != nil {
		return nil, fmt.Errorf("kill the leader: %w", err)
	}
	return got, nil
}

func (t *failoverTrial) killBroker(ctx context.Context, used bool) (gap, reruns float64, err error) {
	l := t.lab.bench()
	defer l.close()
	brokers, worker, err := l.startWatching(ctx, t.cluster, t.objects, configMapSpec, 2)
	if err != nil {
		return 0, 0, err
	}
	if err := worker.awaitKeys(ctx, t.objects); err != nil {
		return 0, 0, err
	}
	if err := brokers[0].waitFor(ctx, hasNoWork); err != nil {
		return 0, 0, err
	}
	victim, err := brokerInUse(ctx, brokers)
	if err != nil {
		return 0, 0, err
	}
	if !used {
		victim = 1 - victim
	}
	if gap, reruns, err = t.killAndEdit(ctx, brokers[victim].process, worker); err != nil {
		return 0, 0, err
	}
	// Keys that are still queued would be re-runs that were not counted.
	q, err := brokers[1-victim].describe(ctx)
	if err == nil && !hasNoWork(q) {
		err = fmt.Errorf("runs have stopped, but the queue is %v", q)
	}
	return gap, reruns, err
}

func (t *failoverTrial) killLeader(ctx context.Context) (gap, reruns float64, err error) {
	l := t.lab.bench()
	defer l.close()
	// A new Lease spares each trial the wait for that of the last to run out.
	t.elections++
	flags := []string{"--election", fmt.Sprint("bench-", t.elections), fmt.Sprint("--short-lease=", l.scale < 1)}
	leader, err := l.startPeer(ctx, t.cluster, t.objects, flags...)
	if err != nil {
		return 0, 0, err
	}
	if err := leader.awaitKeys(ctx, t.objects); err != nil {
		return 0, 0, err
	}
	standby, err := l.startPeer(ctx, t.cluster, t.objects, flags...)
	if err != nil {
		return 0, 0, err
	}
	if runs := len(standby.all()); runs > 0 {
		return 0, 0, fmt.Errorf("the standby made %d runs while the leader lived", runs)
	}
	return t.killAndEdit(ctx, leader.process, standby)
}

// killAndEdit returns the gap in milliseconds, and how many other objects ran before
// the survivor had been quiet for two seconds.
func (t *failoverTrial) killAndEdit(ctx context.Context, victim *testenv.Process, survivor *observed) (gap, reruns float64, err error) {
	before := len(survivor.all())
	key, write := t.cluster.edit(ctx, t.objects/2)
	wait, err := survivor.timeToRun(ctx, key, func() error {
		if err := victim.Signal(os.Kill); err != nil {
			return err
		}
		return write()
	})
	if err != nil {
		return 0, 0, err
	}
	if err := survivor.awaitQuiet(ctx, time.Duration(max(500, t.lab.scaled(2000)))*time.Millisecond); err != nil {
		return 0, 0, err
	}
	unchanged := map[string]bool{}
	for _, r := range survivor.all()[before:] {
		unchanged[r.key] = true
	}
	delete(unchanged, key)
	return milliseconds(wait), float64(len(unchanged)), nil
}

// brokerInUse returns the index of the broker that has the one worker's stream. Brokers
// name themselves at random, so it looks up where that stream's socket leads.
func brokerInUse(ctx context.Context, brokers []*broker) (found int, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	err = poll(ctx, 10*time.Millisecond, func(ctx context.Context) error {
		sockets, err := proc.NetTCP() //nolint:staticcheck // Netlink is faster, and a few sockets do not need that.
		if err != nil {
			return err
		}
		for i, b := range brokers {
			resp, err := b.Operator().ListWorkers(ctx, &pb.ListWorkersRequest{Queue: queueName})
			if err != nil {
				return err
			}
			for _, s := range sockets {
				if workers := resp.GetWorkers(); len(workers) == 1 &&
					socketAddr(s.LocalAddr, s.LocalPort) == workers[0].GetAddress() && socketAddr(s.RemAddr, s.RemPort) == b.addr {
					found = i
					return nil
				}
			}
		}
		return errors.New("no broker has the worker's stream")
	})
	return found, err
}

func socketAddr(ip net.IP, port uint64) string {
	return net.JoinHostPort(ip.String(), strconv.FormatUint(port, 10))
}

func hasNoWork(q *pb.Queue) bool {
	keys := q.GetKeys()
	return !q.GetResyncing() && keys.GetWaiting()+keys.GetReady()+keys.GetLeased()+keys.GetParked() == 0
}
