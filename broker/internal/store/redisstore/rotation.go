package redisstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// passwordPoll is how often a password file is read.
const passwordPoll = time.Second

// rotation cuts the connections that signed in with an earlier content of a password
// file, so that their clients connect again with the present one. A service that takes
// short-lived tokens may otherwise end them at a time of its own choosing.
//
// Sending AUTH would not do for all: a subscriber may not send it under RESP2. A cut is
// safe, since a call that was under way is sent again on its call slot, and counts once.
type rotation struct {
	read credentials
	// dial makes connections that are not tracked.
	dial     dialFunc
	patience time.Duration
	log      *slog.Logger

	mu sync.Mutex
	// password is what the file held when it was last polled.
	password string
	open     map[io.Closer]signIn
}

type endpoint struct{ network, addr string }

// signIn is where a connection leads, and the oldest password that it may have used.
type signIn struct {
	server   endpoint
	password string
}

// startRotation follows a password file until life ends.
func (s *Store) startRotation(life context.Context, d dialer, read credentials) *rotation {
	r := &rotation{read: read, dial: d.until(life), patience: s.patience, log: s.log, open: map[io.Closer]signIn{}}
	_, r.password, _ = read(life) // The first poll reports a failure.
	s.tasks.Go(func() {
		for failing := false; sleep(life, passwordPoll); {
			err := r.poll(life)
			if err != nil && !failing && life.Err() == nil {
				r.log.Warn("cannot sign in to Redis with what the password file holds now; open connections are kept", "error", err)
			}
			failing = err != nil
		}
	})
	return r
}

// track remembers a connection that has yet to sign in, until open ends.
func (r *rotation) track(open context.Context, server endpoint, conn io.Closer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[conn] = signIn{server, r.password}
	context.AfterFunc(open, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.open, conn)
	})
}

// poll cuts a server's outdated connections only once that server has accepted the new
// password, so that a wrong or early one does not end the connections that work.
func (r *rotation) poll(ctx context.Context) error {
	user, password, err := r.read(ctx)
	if err != nil {
		return err
	}
	for server, conns := range r.outdatedBy(password) {
		if refusal := r.try(ctx, server, user, password); refusal != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", server.addr, refusal))
			continue
		}
		r.mu.Lock()
		for _, conn := range conns {
			_ = conn.Close()
			delete(r.open, conn)
		}
		r.mu.Unlock()
		r.log.Info("the password file has changed; signing in to Redis again", "server", server.addr)
	}
	return err
}

// outdatedBy notes the present password, and returns the connections that came before it.
func (r *rotation) outdatedBy(password string) map[endpoint][]io.Closer {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.password = password
	outdated := map[endpoint][]io.Closer{}
	for conn, used := range r.open {
		if used.password != password {
			outdated[used.server] = append(outdated[used.server], conn)
		}
	}
	return outdated
}

// try signs in on a connection of its own. It sends HELLO, which every ACL allows.
func (r *rotation) try(ctx context.Context, server endpoint, user, password string) error {
	client := redis.NewClient(&redis.Options{
		Network: server.network, Addr: server.addr, Dialer: r.dial, Username: user, Password: password,
		Protocol: 2, DisableIdentity: true, ReadTimeout: r.patience, DialerRetries: 1, MaxRetries: -1,
	})
	defer client.Close()
	return client.Do(ctx, "hello", 2).Err()
}
