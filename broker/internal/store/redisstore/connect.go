package redisstore

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Every script is short, so a slow answer means a lost server, and the caller
// should hear of that well within a lease.
const (
	dialTimeout = time.Second
	callTimeout = 2 * time.Second
	callRetries = 2
	// slotMapAge bounds how long calls go to a Cluster primary that was replaced
	// while frozen, and so redirects nobody.
	slotMapAge = time.Second
)

// go-redis logs each failed dial to standard error, through a global. The calls
// that failed return the same errors to us.
var quietLibrary = sync.OnceFunc(func() { redis.SetLogger(discard{}) })

type discard struct{}

func (discard) Printf(context.Context, string, ...any) {}

// connect gives the store its client. Every connection is cut when life ends.
func (s *Store) connect(life context.Context, o *Options) error {
	quietLibrary()
	t, err := parseURL(o.URL)
	if err != nil {
		return err
	}
	if t.mode != sentinel && o.SentinelPasswordFile != "" {
		return errors.New("a Sentinel password file needs a redis+sentinel:// URL")
	}
	data := t.data
	data.ContextTimeoutEnabled, data.DialerRetries = true, 1
	data.DialTimeout = cmp.Or(data.DialTimeout, dialTimeout)
	data.ReadTimeout = cmp.Or(data.ReadTimeout, callTimeout)
	data.MaxRetries = cmp.Or(data.MaxRetries, callRetries)
	data.Protocol = cmp.Or(data.Protocol, 3)
	data.OnConnect = checkServer(t.mode, data.Protocol)
	// Without these two settings, go-redis sends commands that the minimal ACL refuses and logs.
	data.DisableIdentity = true
	data.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	if data.CredentialsProviderContext, err = newCredentials("Redis", data.Username, data.Password, o.PasswordFile); err != nil {
		return err
	}
	d := dialer{timeout: data.DialTimeout}
	if d.tls, err = newTLS(data.TLSConfig, o); err != nil {
		return err
	}
	s.patience = data.ReadTimeout
	// No task may start before the last check, since a failed Open waits for none.
	login, err := newCredentials("Sentinel", t.sentinelUser, t.sentinelPassword, o.SentinelPasswordFile)
	if err != nil {
		return err
	}
	toSentinels := d
	if o.PasswordFile != "" {
		d.rotation = s.startRotation(life, d, data.CredentialsProviderContext)
	}
	if o.SentinelPasswordFile != "" {
		toSentinels.rotation = s.startRotation(life, toSentinels, login)
	}
	data.Dialer = d.until(life)

	switch t.mode {
	case cluster:
		s.client = newClusterClient(t)
	case sentinel:
		p := &primary{life: life, master: t.master, dialer: d, log: s.log, found: make(chan struct{})}
		for _, addr := range t.addrs {
			s.tasks.Go(func() {
				p.follow(life, &redis.Options{
					Addr: addr, Dialer: toSentinels.until(life), CredentialsProviderContext: login, Protocol: 2, DisableIdentity: true,
					DialTimeout: d.timeout, ReadTimeout: s.patience, DialerRetries: 1, MaxRetries: -1,
				})
			})
		}
		data.Addr, data.Dialer = t.master, p.dial
		s.client = redis.NewClient(data)
	case standalone:
		s.client = redis.NewClient(data)
	}
	return nil
}

// newClusterClient adds to the URL's options the ones that connect has set.
func newClusterClient(t *urlTarget) *redis.ClusterClient {
	o, data := t.cluster, t.data
	o.Addrs, o.ClusterStateReloadInterval, o.DisableRoutingPolicies = t.addrs, slotMapAge, true
	// Retries and redirects share one count, and ASK needs one. A node's own client must not retry as well.
	o.MaxRedirects, o.MaxRetries = max(data.MaxRetries, 1), -1

	o.Dialer, o.TLSConfig, o.CredentialsProviderContext = data.Dialer, data.TLSConfig, data.CredentialsProviderContext
	o.Protocol, o.OnConnect = data.Protocol, data.OnConnect
	o.DisableIdentity, o.MaintNotificationsConfig = data.DisableIdentity, data.MaintNotificationsConfig
	o.DialTimeout, o.DialerRetries = data.DialTimeout, data.DialerRetries
	o.ReadTimeout, o.ContextTimeoutEnabled = data.ReadTimeout, data.ContextTimeoutEnabled
	return redis.NewClusterClient(o)
}

// slotIsMoving says that a Cluster did not run a script because its slot is on the way
// to another shard. That lasts for the whole move: both shards refuse a script unless
// they hold all its keys, and a queue has no key for what is empty.
func slotIsMoving(err error) bool {
	if _, ok := errors.AsType[redis.Error](err); !ok {
		return false
	}
	code, _, _ := strings.Cut(err.Error(), " ")
	return code == "TRYAGAIN" || code == "ASK" || code == "MOVED"
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
