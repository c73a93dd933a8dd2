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
	// lookupTimeout bounds a DNS lookup, and quickLookupTimeout one that has the
	// previous answer to fall back on.
	lookupTimeout      = 5 * time.Second
	quickLookupTimeout = 100 * time.Millisecond
)

// Lookup returns the IP addresses of a host.
type Lookup func(ctx context.Context, host string) ([]string, error)

// Brokers is the set of brokers that a target names.
type Brokers struct {
	entries []*entry
	lookup  Lookup
	options []grpc.DialOption
}

// entry is one of the comma-separated parts of a target.
type entry struct {
	name       string
	host, port string // empty if name is a URI, which gRPC resolves

	mu      sync.Mutex
	ips     []string
	current bool // ips is the answer to the latest lookup
}

// Address is one place where a broker may listen.
type Address struct {
	entry  *entry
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

func parseEntry(text string) (*entry, error) {
	if scheme, rest, _ := strings.Cut(text, ":"); strings.HasPrefix(rest, "/") {
		if resolver.Get(scheme) == nil {
			return nil, fmt.Errorf("gRPC has no scheme %q: write host:port", scheme)
		}
		return &entry{name: text}, nil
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
	return &entry{name: net.JoinHostPort(host, port), host: host, port: port}, nil
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

func notInHostName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._", r)
}

// Resolve returns the addresses in a random order, which spreads clients over
// the brokers. The address to avoid comes last, after the others of its name,
// which may be the same broker. It fails only if there is no address at all.
func (b *Brokers) Resolve(ctx context.Context, avoid Address) ([]Address, error) {
	found := make([][]Address, len(b.entries))
	errs := make([]error, len(b.entries))
	var wg sync.WaitGroup
	for i, e := range b.entries {
		wg.Go(func() { found[i], errs[i] = e.resolve(ctx, b.lookup) })
	}
	wg.Wait()

	all := slices.Concat(found...)
	if len(all) == 0 {
		return nil, errors.Join(errs...)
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

func (e *entry) resolve(ctx context.Context, lookup Lookup) ([]Address, error) {
	switch {
	case e.host == "":
		return []Address{{entry: e}}, nil
	case isIP(e.host):
		return []Address{{e, e.name}}, nil
	}
	ips, err := e.lookUp(ctx, lookup)
	addresses := make([]Address, len(ips))
	for i, ip := range ips {
		addresses[i] = Address{e, net.JoinHostPort(ip, e.port)}
	}
	return addresses, err
}

// lookUp falls back on the previous answer, since what took a broker away may
// have taken DNS too. It then gives the next lookup its full time.
func (e *entry) lookUp(ctx context.Context, lookup Lookup) ([]string, error) {
	timeout := lookupTimeout
	e.mu.Lock()
	if e.current {
		timeout = quickLookupTimeout
	}
	e.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ips, err := lookup(ctx, e.host)
	if err == nil && len(ips) == 0 {
		err = fmt.Errorf("lookup %s: no addresses", e.host)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.current = err == nil
	if e.current {
		e.ips = ips
	}
	return e.ips, err
}

// Dial returns a connection that connects on its first call, and fails that call
// if the broker has not completed the handshake within timeout.
func (b *Brokers) Dial(a Address, timeout time.Duration) (*grpc.ClientConn, error) {
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = minBackoff, maxBackoff
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: timeout}),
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
