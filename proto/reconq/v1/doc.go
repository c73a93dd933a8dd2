// Package reconqv1 is the gRPC API of reconq, generated from the .proto files
// beside it. Go programs usually want package client, which implements the
// worker's side of the protocol.
package reconqv1
