package main

import (
	"context"
	"fmt"
	"strings"
)

// describeRoutes adds how a healthy broker answers on its HTTP address. A server cannot be
// asked for its routes, so a new one has to be listed here.
func describeRoutes(ctx context.Context, d description, b *broker) error {
	for _, route := range []string{"/", "/healthz", "/readyz", "/metrics"} {
		response, _, err := b.get(ctx, route)
		if err != nil {
			return err
		}
		mediaType, _, _ := strings.Cut(response.contentType, ";")
		d.add("GET "+route, fmt.Sprint(response.status, " ", mediaType))
	}
	return nil
}
