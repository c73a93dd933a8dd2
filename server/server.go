// Package server puts a broker on the network: the reconq.v1 services, KEDA's scaler,
// gRPC health and reflection on one listener, and the dashboard, probes and metrics on another.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/reconq/reconq/broker"
	pb "github.com/reconq/reconq/proto/reconq/v1"
	"github.com/reconq/reconq/server/internal/dashboard"
	"github.com/reconq/reconq/server/internal/keda"
	"github.com/reconq/reconq/server/internal/keda/externalscaler"
)

const (
	// maxRequestBytes fits 10,000 keys of the greatest length.
	maxRequestBytes       = 16 << 20
	flowWindow            = 1 << 20
	maxHeaderBytes        = 32 << 10
	maxCallsPerConnection = 4096
	// drainTimeout is how long workers have to leave. They need a round trip, and
	// lose nothing if they take longer.
	drainTimeout = 5 * time.Second
	// A peer that has been silent this long is pinged, and dropped if it then stays
	// silent as long again.
	keepaliveInterval = 20 * time.Second
)

// Config says where to serve.
type Config struct {
	// GRPC is the listener for workers and other API clients. It is required.
	GRPC net.Listener
	// HTTP, if set, serves /healthz, /readyz and /metrics. It also serves the dashboard, if Security would
	// allow GRPC on the same address.
	HTTP net.Listener
	// Security, by default, allows everything to anybody, and only on loopback.
	Security Security
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// Run runs a broker and serves it until ctx ends. It then asks the workers to
// reconnect elsewhere, which interrupts no run, waits a few seconds at most for
// them to leave, and closes the listeners.
func Run(ctx context.Context, b *broker.Broker, c Config) error {
	log := cmp.Or(c.Logger, slog.Default())
	p, err := c.Security.start(log)
	if err == nil && !p.mayServe(c.GRPC) {
		err = fmt.Errorf("%s is beyond loopback, so it needs both TLS and --auth; or give --insecure", c.GRPC.Addr())
	}
	if err != nil {
		return errors.Join(err, abandon(ctx, b, c))
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(b.Collector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	group, ctx := errgroup.WithContext(ctx)

	calls := middleware(log, registry, p.guard)
	rpc := grpc.NewServer(append(calls.options(), transport(p)...)...)
	healthServer := health.NewServer()
	guarded := p.guard.Registrar(rpc)
	pb.RegisterWorkerServiceServer(guarded, workerService{broker: b})
	pb.RegisterObjectServiceServer(guarded, objectService{broker: b, guard: p.guard})
	pb.RegisterOperatorServiceServer(guarded, operatorService{Broker: b})
	externalscaler.RegisterExternalScalerServer(guarded, keda.Scaler{Broker: b, Stopping: ctx.Done()})
	grpc_health_v1.RegisterHealthServer(guarded, healthServer)
	reflection.Register(rpc)
	web := &http.Server{
		Handler:     routes(b, registry, page(b, c, p, calls.unary, log)),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}

	// The broker outlives the streams, so that their last outcomes reach the store.
	brokerCtx, stopBroker := context.WithCancel(context.WithoutCancel(ctx))
	defer stopBroker()
	group.Go(func() error { return b.Run(brokerCtx) })
	group.Go(func() error {
		followReadiness(ctx, b, healthServer)
		log.Info("draining")
		b.Drain()
		stopGracefully(rpc)
		stopBroker()
		return web.Close()
	})
	group.Go(func() error { return ignore(rpc.Serve(c.GRPC), grpc.ErrServerStopped) })
	fields := []any{"grpc", c.GRPC.Addr().String()}
	if listener := c.HTTP; listener != nil {
		if fields = append(fields, "http", listener.Addr().String()); p.tls != nil {
			listener = tls.NewListener(listener, p.tls)
		}
		group.Go(func() error { return ignore(web.Serve(listener), http.ErrServerClosed) })
	}
	log.Info("serving", append(fields, "tls", p.tls != nil, "auth", cmp.Or(c.Security.Auth, AuthNone))...)
	return group.Wait()
}

// page returns the dashboard. If it is not safe to serve on the HTTP address, page returns a handler that says why.
func page(b *broker.Broker, c Config, p protection, unary grpc.UnaryServerInterceptor, log *slog.Logger) http.Handler {
	if c.HTTP != nil && !p.mayServe(c.HTTP) {
		const why = "the dashboard is off, since beyond loopback it needs both TLS and --auth, or --insecure"
		log.Warn(why+"; serving only probes and metrics there", "address", c.HTTP.Addr().String())
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, why, http.StatusNotFound) })
	}
	d := dashboard.New(dashboard.Config{
		Interceptor: unary, Hosts: c.Security.DashboardHosts, Certified: p.certified, TakesTokens: c.Security.Auth == AuthKubernetes,
	})
	pb.RegisterOperatorServiceServer(p.guard.Registrar(d), operatorService{Broker: b})
	return d
}

func transport(p protection) []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(maxHeaderBytes), grpc.MaxConcurrentStreams(maxCallsPerConnection),
		// An adaptive window would cost a ping and its reply for each message on an otherwise idle stream.
		grpc.StaticStreamWindowSize(flowWindow), grpc.StaticConnWindowSize(flowWindow),
		// Goroutines that are kept need not grow their stacks again for each call.
		grpc.NumStreamWorkers(uint32(4 * runtime.GOMAXPROCS(0))),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: keepaliveInterval, Timeout: keepaliveInterval}),
		// gRPC clients may ping as often as every 10s, and the default policy would disconnect them for it.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if p.tls != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(p.tls)))
	}
	return options
}

// abandon frees a broker and listeners that will not be served.
func abandon(ctx context.Context, b *broker.Broker, c Config) error {
	ended, cancel := context.WithCancel(ctx)
	cancel()
	err := errors.Join(b.Run(ended), c.GRPC.Close())
	if c.HTTP != nil {
		err = errors.Join(err, c.HTTP.Close())
	}
	return err
}

// stopGracefully waits for the calls in flight, but not for ever as GracefulStop
// would.
func stopGracefully(rpc *grpc.Server) {
	defer time.AfterFunc(drainTimeout, rpc.Stop).Stop()
	rpc.GracefulStop()
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
