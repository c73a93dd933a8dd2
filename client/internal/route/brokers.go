// Package route chooses the broker that a call or a stream goes to.
//
// It opens a gRPC connection for one address at a time, and replaces it after a
// failure. A balancer inside one long-lived connection would keep choosing a
// frozen broker, whose socket looks healthy; and only a new connection reaches
// another broker behind a virtual IP.
package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

const (
	defaultPort = "7420"
	flowWindow  = 1 << 20
	// lookupTimeout bounds a DNS lookup, and quickLookupTimeout the wait for one
	// when there are addresses to fall back on.
	lookupTimeout      = 5 * time.Second
	quickLookupTimeout = 100 * time.Millisecond
)

// Lookup returns the IP addresses of a host.
type Lookup func(ctx context.Context, host string) ([]string, error)

// Brokers is the set of brokers that a target names.
type Brokers struct {
	entries []*targetPart
	lookup  Lookup
	options []grpc.DialOption
}

// targetPart is one of the comma-separated parts of a target.
type targetPart struct {
	name       string
	host, port string // empty if name is a URI, which gRPC resolves

	mu      sync.Mutex
	ips     []string      // from the latest lookup that found any
	err     error         // from the latest lookup
	tried   bool          // a lookup has ended
	pending chan struct{} // closed when the lookup under way ends
}

// Address is one place where a broker may listen.
type Address struct {
	entry  *targetPart
	socket string // "ip:port", or empty for a URI
}

// String names the address as the user did, with the IP address if that differs.
func (a Address) String() string {
	switch {
	case a.entry == nil:
		return ""
	case a.socket == "" || a.socket == a.entry.name:
		return a.entry.name
	}
	return a.entry.name + " (" + a.socket + ")"
}

// Parse checks a target and the options to dial it with. It does no I/O.
func Parse(target string, lookup Lookup, options []grpc.DialOption) (*Brokers, error) {
	b := &Brokers{lookup: lookup, options: options}
	for part := range strings.SplitSeq(target, ",") {
		e, err := parseEntry(strings.TrimSpace(part))
		if err != nil {
			return nil, fmt.Errorf("broker address %q: %w", part, err)
		}
		// Nothing connects before the first call.
		conn, err := b.Dial(Address{entry: e}, time.Second)
		if err != nil {
			return nil, fmt.Errorf("broker address %q: %w", part, err)
		}
		_ = conn.Close()
		b.entries = append(b.entries, e)
	}
	return b, nil
}

func parseEntry(text string) (*targetPart, error) {
	if scheme, rest, _ := strings.Cut(text, ":"); strings.HasPrefix(rest, "/") {
		if resolver.Get(scheme) == nil {
			return nil, fmt.Errorf("gRPC has no scheme %q: write host:port", scheme)
		}
		return &targetPart{name: text}, nil
	}
	if text == "" {
		return nil, errors.New("it is empty: write host:port")
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), defaultPort
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return nil, errors.New("the port must be a number from 1 to 65535")
	}
	if !isIP(host) && strings.ContainsFunc(host, notInHostName) {
		return nil, errors.New("the host is neither a name nor an IP address: write host:port")
	}
	host = cmp.Or(host, "localhost")
	return &targetPart{name: net.JoinHostPort(host, port), host: host, port: port}, nil
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

func notInHostName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._", r)
}

// Resolve returns the addresses in a random order, which spreads clients over the brokers. avoid comes
// last. Just before it come the other addresses of the same name, which may lead to the same broker.
// Resolve fails only if there is no address at all.
func (b *Brokers) Resolve(ctx context.Context, avoid Address) ([]Address, error) {
	all, err := b.lookUp(ctx)
	if len(all) == 0 {
		return nil, err
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	rank := func(a Address) int {
		switch {
		case a == avoid:
			return 2
		case a.entry == avoid.entry:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(all, func(x, y Address) int { return rank(x) - rank(y) })
	return all, nil
}

// lookUp resolves the target's names. If DNS is slow, it returns the addresses that it already knows: the
// failure that took down a broker may have hit DNS too, and a worker cannot renew leases while it waits.
// It always waits for a name's first lookup.
func (b *Brokers) lookUp(ctx context.Context) ([]Address, error) {
	quick, cancel := context.WithTimeout(ctx, quickLookupTimeout)
	defer cancel()
	known, _ := b.known()
	var wg sync.WaitGroup
	for _, e := range b.entries {
		if e.host == "" || isIP(e.host) {
			continue
		}
		done, tried := e.refresh(ctx, b.lookup)
		limit := ctx
		if tried && len(known) > 0 {
			limit = quick
		}
		wg.Go(func() {
			select {
			case <-done:
			case <-limit.Done():
			}
		})
	}
	wg.Wait()
	all, err := b.known()
	return all, cmp.Or(err, ctx.Err())
}

// known returns the addresses that need no lookup, and the errors of the latest ones.
func (b *Brokers) known() (all []Address, err error) {
	for _, e := range b.entries {
		switch {
		case e.host == "":
			all = append(all, Address{entry: e})
		case isIP(e.host):
			all = append(all, Address{e, e.name})
		default:
			e.mu.Lock()
			for _, ip := range e.ips {
				all = append(all, Address{e, net.JoinHostPort(ip, e.port)})
			}
			err = errors.Join(err, e.err)
			e.mu.Unlock()
		}
	}
	return all, err
}

// refresh starts a lookup, unless one is under way. The lookup outlives ctx, so
// that a slow answer serves the next caller.
func (e *targetPart) refresh(ctx context.Context, lookup Lookup) (done <-chan struct{}, tried bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pending == nil {
		e.pending = make(chan struct{})
		go e.lookUp(context.WithoutCancel(ctx), lookup)
	}
	return e.pending, e.tried
}

func (e *targetPart) lookUp(ctx context.Context, lookup Lookup) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := lookup(ctx, e.host)
	if err == nil && len(ips) == 0 {
		err = fmt.Errorf("lookup %s: no addresses", e.host)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		e.ips = ips
	}
	close(e.pending)
	e.err, e.tried, e.pending = err, true, nil
}

// Dial returns a connection that connects on its first call, and fails that call
// if the broker has not completed the handshake within timeout.
func (b *Brokers) Dial(a Address, timeout time.Duration) (*grpc.ClientConn, error) {
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = minBackoff, maxBackoff
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: timeout}),
		// An adaptive window would cost a ping and its reply for each message on an otherwise idle stream.
		grpc.WithStaticStreamWindowSize(flowWindow), grpc.WithStaticConnWindowSize(flowWindow),
	}
	target := a.entry.name
	if a.entry.host != "" {
		// The target keeps the name, which is what a certificate is checked against.
		fixed := manual.NewBuilderWithScheme("reconq")
		fixed.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: a.socket}}})
		options = append(options, grpc.WithResolvers(fixed))
		target = "reconq:///" + strings.ReplaceAll(target, "%", "%25")
	}
	return grpc.NewClient(target, append(options, b.options...)...)
}
