package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Every script is short, so a slow answer means a lost server, and the caller
// should hear of that well within a lease.
const (
	dialTimeout = time.Second
	callTimeout = 2 * time.Second
	callRetries = 2
)

// go-redis logs each failed dial to standard error, through a global. The calls
// that failed return the same errors to us.
var quietLibrary = sync.OnceFunc(func() { redis.SetLogger(discard{}) })

type discard struct{}

func (discard) Printf(context.Context, string, ...any) {}

// connect returns a client for a redis://, rediss:// or unix:// URL.
func connect(o Options) (redis.UniversalClient, error) {
	quietLibrary()
	if mayShowPassword(o.URL) {
		return nil, errors.New("the Redis URL is malformed; write it as redis://[user:password@]host:port[/db], and percent-encode any / ? # or @ in the password")
	}
	opts, err := redis.ParseURL(o.URL)
	if err != nil {
		return nil, fmt.Errorf("the Redis URL is invalid: %w", err)
	}
	opts.ContextTimeoutEnabled = true
	opts.DialTimeout = cmp.Or(opts.DialTimeout, dialTimeout)
	opts.ReadTimeout = cmp.Or(opts.ReadTimeout, callTimeout)
	opts.MaxRetries = cmp.Or(opts.MaxRetries, callRetries)
	opts.DialerRetries = 1
	return redis.NewClient(opts), nil
}

// mayShowPassword says whether an error that quotes a part of the URL could quote
// the password, because the URL does not parse or has it in the wrong part, which
// can even be taken for the host.
func mayShowPassword(rawURL string) bool {
	u, err := url.Parse(rawURL)
	if err == nil && u.Scheme == "unix" && u.Host == "" {
		u.Path = ""
	}
	return err != nil || strings.Contains(u.Opaque+u.Path+u.RawQuery+u.Fragment, "@")
}
