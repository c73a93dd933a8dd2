package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
	"github.com/reconq/reconq/server/servertest"
)

// connect returns a client of a broker in this process, which has the queue "jobs".
func connect() (c *client.Client, stop func()) {
	broker, err := servertest.Start(servertest.Config{Queues: []string{"jobs"}})
	if err != nil {
		log.Fatal(err)
	}
	if c, err = client.New(broker.Addr); err != nil {
		log.Fatal(err)
	}
	return c, func() {
		c.Close()
		broker.Close()
	}
}

// A failed run is tried again, with backoff.
func ExampleClient_Work() {
	c, stop := connect()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if err := c.Enqueue(ctx, "jobs", client.Event{Key: "shop/web"}); err != nil {
		panic(err)
	}

	err := c.Work(ctx, "jobs", func(_ context.Context, d client.Delivery) (client.Result, error) {
		fmt.Println(d.Namespace(), d.Name(), "attempt", d.Attempt)
		if d.Attempt < 3 {
			return client.Result{}, errors.New("not yet")
		}
		cancel()
		return client.Result{}, nil
	}, client.Concurrency(16))
	fmt.Println(err)
	// Output:
	// shop web attempt 1
	// shop web attempt 2
	// shop web attempt 3
	// <nil>
}

// Events on one key merge, and a higher priority goes first.
func ExampleClient_Enqueue() {
	c, stop := connect()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	err := c.Enqueue(ctx, "jobs",
		client.Event{Key: "routine"},
		client.Event{Key: "routine"},
		client.Event{Key: "urgent", Priority: 10},
		client.Event{Key: "tomorrow", Delay: 24 * time.Hour},
	)
	if err != nil {
		panic(err)
	}

	_ = c.Work(ctx, "jobs", func(_ context.Context, d client.Delivery) (client.Result, error) {
		fmt.Println(d.Key, d.Events)
		if d.Key == "routine" {
			cancel()
		}
		return client.Result{}, nil
	})
	// Output:
	// urgent 1
	// routine 2
}

// An operator can ask why a key does not run.
func ExampleRetryAfter() {
	c, stop := connect()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if err := c.Enqueue(ctx, "jobs", client.Event{Key: "a"}); err != nil {
		panic(err)
	}
	_ = c.Work(ctx, "jobs", func(context.Context, client.Delivery) (client.Result, error) {
		cancel()
		return client.Result{}, client.RetryAfter(errors.New("429 Too Many Requests"), time.Minute)
	})

	answer, err := c.Operator().GetKey(context.Background(), &reconqv1.GetKeyRequest{Queue: "jobs", Key: "a"})
	if err != nil {
		panic(err)
	}
	fmt.Println(answer.GetKey().GetWaitReason(), answer.GetKey().GetLastError())
	// Output: WAIT_REASON_HOLD 429 Too Many Requests
}
