package client

import (
	"context"
	"errors"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// Client talks to a set of brokers.
type Client struct{}

// New returns a client of the brokers at target.
func New(target string, opts ...Option) (*Client, error) { return nil, errors.ErrUnsupported }

// Close ends the client's calls.
func (c *Client) Close() error { return errors.ErrUnsupported }

// Operator returns the service that inspects and steers queues.
func (c *Client) Operator() reconqv1.OperatorServiceClient { return nil }

// Work runs the queue's keys.
func (c *Client) Work(ctx context.Context, queue string, h Handler, opts ...WorkOption) error {
	return errors.ErrUnsupported
}

// Enqueue records events.
func (c *Client) Enqueue(ctx context.Context, queue string, events ...Event) error {
	return errors.ErrUnsupported
}
