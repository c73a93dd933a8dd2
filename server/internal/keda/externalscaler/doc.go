// Package externalscaler is KEDA's gRPC protocol, generated from scaler.proto.
package externalscaler
