package redisstore

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	resubscribeDelay = 250 * time.Millisecond
	forbiddenDelay   = time.Minute
)

func (s *Store) hintChannel() string { return s.prefix + ":hints" }

// Subscribe implements store.Store.
func (s *Store) Subscribe(name string, wake chan<- struct{}) func() {
	return s.hints.Subscribe(name, wake)
}

// listen passes on the hints that other brokers publish. This broker's own hints are delivered in memory.
func (s *Store) listen(ctx context.Context) {
	for warned := false; ; {
		delay := resubscribeDelay
		if err := s.receiveHints(ctx); redis.HasErrorPrefix(err, "NOPERM") {
			if !warned {
				s.log.Warn("Redis forbids the hint channel, so work from other brokers waits for a poll", "channel", s.hintChannel(), "error", err)
			}
			warned, delay = true, forbiddenDelay
		}
		// Idle queues rely on hints. While the channel is down any hint may be missed, so keep waking all
		// queues.
		for ; delay > 0; delay -= resubscribeDelay {
			if s.hints.SendAll(); !sleep(ctx, resubscribeDelay) {
				return
			}
		}
	}
}

// receiveHints returns when its connection fails, or stays silent after a ping. The
// health check of go-redis only writes, and so would stay with a frozen server.
func (s *Store) receiveHints(ctx context.Context) error {
	sub := s.client.Subscribe(ctx)
	defer sub.Close()
	if err := sub.Subscribe(ctx, s.hintChannel()); err != nil {
		return err
	}
	for pinged := false; ; {
		received, err := sub.ReceiveTimeout(ctx, s.patience)
		if pinged = !pinged && errors.Is(err, os.ErrDeadlineExceeded); pinged {
			err = sub.Ping(ctx)
		}
		if err != nil {
			return err
		}
		switch msg := received.(type) {
		case *redis.Subscription:
			s.hints.SendAll()
		case *redis.Message:
			if sender, name, _ := strings.Cut(msg.Payload, " "); sender != s.id {
				s.hints.Send(name)
			}
		}
	}
}
