package redisstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	sentinelPoll = 200 * time.Millisecond
	// epochMemory is how long an answer counts. The newest epoch outranks all others
	// for at least that long after a Sentinel last repeated it.
	epochMemory = 10 * time.Second
)

// primary follows the server that the Sentinels name.
//
// The failover client of go-redis listens to one Sentinel, which may be frozen or
// behind, and leaves subscribers on the old primary. This asks every Sentinel, believes
// the newest epoch, and cuts every connection to a server that has been replaced.
type primary struct {
	// life ends with the store.
	life   context.Context
	master string
	dialer dialer
	log    *slog.Logger
	// found is closed once there is an address.
	found chan struct{}

	mu        sync.Mutex
	addr      string
	epoch     int64
	confirmed time.Time
	// term ends when addr changes.
	term    context.Context
	endTerm context.CancelFunc
	// failure is the latest error of a Sentinel.
	failure error
	// sentinels has every listed Sentinel, by its address.
	sentinels map[string]sentinelAnswer
}

// sentinelAnswer is what a Sentinel said last.
type sentinelAnswer struct {
	addr  string
	epoch int64
	at    time.Time
	// agreed says that it has named the present primary, in the present epoch.
	agreed bool
}

// enlist counts a Sentinel among the listed ones, whether or not it ever answers.
func (p *primary) enlist(sentinel string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sentinels == nil {
		p.sentinels = map[string]sentinelAnswer{}
	}
	p.sentinels[sentinel] = sentinelAnswer{}
}

// follow asks one Sentinel until ctx ends.
func (p *primary) follow(ctx context.Context, opts *redis.Options) {
	p.enlist(opts.Addr)
	client := redis.NewSentinelClient(opts)
	defer client.Close()
	for failing := false; ; {
		addr, epoch, err := p.ask(ctx, client)
		if err == nil {
			p.learn(opts.Addr, addr, epoch, time.Now())
		} else if ctx.Err() == nil {
			p.mu.Lock()
			p.failure = fmt.Errorf("%s: %w", opts.Addr, err)
			p.mu.Unlock()
			if !failing {
				p.log.Warn("a Sentinel does not name the Redis primary", "sentinel", opts.Addr, "master", p.master, "error", err)
			}
		}
		if failing = err != nil; !sleep(ctx, sentinelPoll) {
			return
		}
	}
}

// ask returns the primary that a Sentinel names, and its epoch. It reads the epoch first, so that an old
// address is never paired with a new epoch. The address in the reply to SENTINEL MASTER cannot be used, because
// it stays the old one until a failover has finished.
func (p *primary) ask(ctx context.Context, client *redis.SentinelClient) (addr string, epoch int64, err error) {
	state, err := client.Master(ctx, p.master).Result()
	if err != nil {
		return "", 0, err
	}
	hostPort, err := client.GetMasterAddrByName(ctx, p.master).Result()
	if err != nil {
		return "", 0, err
	}
	if epoch, err = strconv.ParseInt(state["config-epoch"], 10, 64); err != nil || len(hostPort) != 2 {
		return "", 0, errors.New("its answer lacks the epoch or the address")
	}
	return net.JoinHostPort(hostPort[0], hostPort[1]), epoch, nil
}

// learn takes a Sentinel's answer.
func (p *primary) learn(sentinel, addr string, epoch int64, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	same := epoch == p.epoch && addr == p.addr
	p.sentinels[sentinel] = sentinelAnswer{addr, epoch, now, same || p.sentinels[sentinel].agreed}
	if !same {
		if p.addr != "" && epoch <= p.epoch && !p.startedAfresh(p.sentinels[sentinel]) {
			return
		}
		for name, a := range p.sentinels {
			a.agreed = name == sentinel
			p.sentinels[name] = a
		}
	}
	p.epoch, p.confirmed = epoch, now
	switch p.addr {
	case addr:
		return
	case "":
		close(p.found)
	default:
		p.log.Warn("Sentinel has named a new Redis primary", "old", p.addr, "new", addr)
		p.endTerm()
	}
	p.addr = addr
	p.term, p.endTerm = context.WithCancel(p.life)
}

// startedAfresh reports whether an answer with an old epoch comes from Sentinels that were reset, and count
// epochs from zero again. It is not enough that the other Sentinels are silent. A Sentinel that missed a
// failover, as in a partition, goes on naming the old primary, which still accepts writes.
func (p *primary) startedAfresh(old sentinelAnswer) bool {
	if old.at.Sub(p.confirmed) < epochMemory {
		return false
	}
	votes := 0
	for _, a := range p.sentinels {
		if a.addr == old.addr && a.epoch == old.epoch && old.at.Sub(a.at) < epochMemory {
			votes++
		}
	}
	return old.agreed || votes > len(p.sentinels)/2
}

// dial connects to the last known primary, so it works while every Sentinel is away.
func (p *primary) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	// Half the time is left for the dial, or for the caller to hear the cause.
	select {
	case <-p.found:
	case <-ctx.Done():
	case <-p.life.Done():
	case <-time.After(p.dialer.timeout / 2):
	}
	p.mu.Lock()
	addr, term, failure := p.addr, p.term, p.failure
	p.mu.Unlock()
	switch {
	case addr != "":
		return p.dialer.until(term)(ctx, network, addr)
	case failure != nil:
		return nil, fmt.Errorf("no Sentinel has named the primary of %q: %w", p.master, failure)
	default:
		return nil, &net.OpError{Op: "dial", Net: network, Err: fmt.Errorf("no Sentinel has answered about %q", p.master)}
	}
}
