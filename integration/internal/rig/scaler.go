package rig

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Scaler calls a broker as KEDA does. It encodes the messages by KEDA's field numbers, since their Go types are internal to the server.
type Scaler struct {
	conn *grpc.ClientConn
	// trigger is an encoded ScaledObjectRef.
	trigger string
}

// Scaler returns a caller for a ScaledObject's trigger with this metadata.
func (b *Broker) Scaler(metadata map[string]string) Scaler {
	s := Scaler{conn: b.Dial()}
	for name, value := range metadata {
		s.trigger += field(3, field(1, name)+field(2, value))
	}
	return s
}

// IsActive reports whether the broker wants at least one worker.
func (s Scaler) IsActive(ctx context.Context) (bool, error) {
	var active wrapperspb.BoolValue
	err := s.conn.Invoke(ctx, "/externalscaler.ExternalScaler/IsActive", message(s.trigger), &active)
	return active.GetValue(), err
}

// Metric returns the encoded MetricValue that the broker gives under a name.
func (s Scaler) Metric(ctx context.Context, name string) (string, error) {
	var metrics wrapperspb.BytesValue
	err := s.conn.Invoke(ctx, "/externalscaler.ExternalScaler/GetMetrics", message(field(1, s.trigger)+field(2, name)), &metrics)
	return string(metrics.GetValue()), err
}

// field encodes a string or a message.
func field(number protowire.Number, value string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), value))
}

func message(fields string) *emptypb.Empty {
	m := &emptypb.Empty{}
	m.ProtoReflect().SetUnknown([]byte(fields))
	return m
}
