package access

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// maxPublicReads bounds the requests that are being read from unknown callers.
const maxPublicReads = 4

type admissionKey struct{}

type admission struct {
	call *guardedCall
	err  error
}

// Registrar wraps server so that a unary call is admitted before its request is read. gRPC normally reads
// the request before any interceptor runs, which would let unknown callers fill the broker's memory.
func (g *Guard) Registrar(server grpc.ServiceRegistrar) grpc.ServiceRegistrar {
	return registrar{server, g, make(chan struct{}, maxPublicReads)}
}

type registrar struct {
	server      grpc.ServiceRegistrar
	guard       *Guard
	publicReads chan struct{}
}

func (r registrar) RegisterService(desc *grpc.ServiceDesc, service any) {
	wrapped := *desc
	wrapped.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		method := "/" + desc.ServiceName + "/" + m.MethodName
		wrapped.Methods[i].Handler = func(service any, ctx context.Context, read func(any) error, chain grpc.UnaryServerInterceptor) (any, error) {
			c, err := r.guard.admit(ctx, method)
			// A refusal still passes through the interceptors, to be counted and logged.
			return m.Handler(service, context.WithValue(ctx, admissionKey{}, admission{c, err}), func(request any) error {
				if err != nil {
					return nil
				}
				if c.public {
					select {
					case r.publicReads <- struct{}{}:
						defer func() { <-r.publicReads }()
					case <-ctx.Done():
						return status.FromContextError(ctx.Err()).Err()
					}
				}
				return read(request)
			}, chain)
		}
	}
	r.server.RegisterService(&wrapped, service)
}
