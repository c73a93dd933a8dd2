package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/selector"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reconq/reconq/broker"
	pb "github.com/reconq/reconq/proto/reconq/v1"
	"github.com/reconq/reconq/server/internal/access"
)

// chains holds the interceptors. The dashboard's calls use the same unary interceptor as gRPC calls.
type chains struct {
	unary  grpc.UnaryServerInterceptor
	stream []grpc.StreamServerInterceptor
}

func (c chains) options() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.UnaryInterceptor(c.unary), grpc.ChainStreamInterceptor(c.stream...)}
}

// middleware returns the interceptors, outermost first: metrics, logging, recovery, the
// guard, and the translation of the broker's errors. So each of the first two sees the
// code that the caller gets, also after a refusal or a panic.
func middleware(log *slog.Logger, registry prometheus.Registerer, guard *access.Guard) chains {
	metrics := grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram())
	registry.MustRegister(metrics)

	logger := logging.LoggerFunc(func(ctx context.Context, level logging.Level, msg string, fields ...any) {
		log.Log(ctx, slog.Level(level), msg, fields...)
	})
	logOptions := []logging.Option{logging.WithLogOnEvents(logging.FinishCall), logging.WithLevels(logLevel)}
	logged := selector.MatchFunc(func(_ context.Context, call interceptors.CallMeta) bool {
		return !strings.HasPrefix(call.Service, "grpc.health.") && call.Service != pb.ObjectService_ServiceDesc.ServiceName
	})
	objects := newObjectLog(log)
	onPanic := recovery.WithRecoveryHandlerContext(func(ctx context.Context, p any) error {
		log.ErrorContext(ctx, "a call panicked", "panic", fmt.Sprint(p), "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "the broker failed; see its log")
	})

	return chains{
		unary: chain(
			metrics.UnaryServerInterceptor(),
			selector.UnaryServerInterceptor(logging.UnaryServerInterceptor(logger, logOptions...), logged),
			objects.unary,
			recovery.UnaryServerInterceptor(onPanic),
			guard.Unary,
			func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				resp, err := next(ctx, req)
				return resp, toStatus(err)
			},
		),
		stream: []grpc.StreamServerInterceptor{
			metrics.StreamServerInterceptor(),
			selector.StreamServerInterceptor(logging.StreamServerInterceptor(logger, logOptions...), logged),
			objects.stream,
			recovery.StreamServerInterceptor(onPanic),
			guard.Stream,
			func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
				return toStatus(next(srv, stream))
			},
		},
	}
}

// chain joins interceptors, outermost first. gRPC does so only inside its own server.
func chain(first grpc.UnaryServerInterceptor, rest ...grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	if len(rest) == 0 {
		return first
	}
	inner := chain(rest[0], rest[1:]...)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		return first(ctx, req, info, func(ctx context.Context, req any) (any, error) { return inner(ctx, req, info, next) })
	}
}

// logLevel keeps quiet about what clients do all day: succeed, hang up, wait for a
// queue, and retry during an outage, which the broker logs once by itself.
func logLevel(code codes.Code) logging.Level {
	switch code {
	case codes.OK, codes.Canceled, codes.NotFound, codes.Unavailable:
		return logging.LevelDebug
	case codes.Internal, codes.Unknown:
		return logging.LevelError
	default:
		return logging.LevelInfo
	}
}

var refusals = map[error]codes.Code{
	broker.ErrInvalid:        codes.InvalidArgument,
	broker.ErrNotFound:       codes.NotFound,
	broker.ErrExhausted:      codes.ResourceExhausted,
	broker.ErrPrecondition:   codes.FailedPrecondition,
	broker.ErrDenied:         codes.PermissionDenied,
	broker.ErrUnavailable:    codes.Unavailable,
	context.Canceled:         codes.Canceled,
	context.DeadlineExceeded: codes.DeadlineExceeded,
}

func toStatus(err error) error {
	if err == nil {
		return nil
	}
	for kind, code := range refusals {
		if errors.Is(err, kind) {
			return status.Error(code, err.Error())
		}
	}
	return err
}
