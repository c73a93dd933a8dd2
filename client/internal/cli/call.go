package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// call makes one request within --timeout.
func call[Req, Resp any](ctx context.Context, a *app,
	rpc func(context.Context, *Req, ...grpc.CallOption) (*Resp, error), req *Req,
) (*Resp, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	resp, err := rpc(ctx, req)
	return resp, a.advise(err)
}

// follow reads a stream of progress reports and returns the last one, even if the stream fails. The work
// may take any time; --timeout limits the wait for each report.
func follow[Req, Resp any](ctx context.Context, a *app,
	rpc func(context.Context, *Req, ...grpc.CallOption) (grpc.ServerStreamingClient[Resp], error), req *Req,
	report func(*Resp) string,
) (*Resp, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(a.timeout, cancel)
	defer silence.Stop()
	defer a.progress.clear()

	last := new(Resp)
	stream, err := rpc(ctx, req)
	for err == nil {
		var next *Resp
		if next, err = stream.Recv(); err == nil {
			last = next
			silence.Reset(a.timeout)
			a.progress.show(report(last))
		}
	}
	if errors.Is(err, io.EOF) {
		return last, nil
	}
	if !silence.Stop() {
		err = context.DeadlineExceeded
	}
	return last, a.advise(err)
}

// advise rewrites the error of a call as what went wrong and what to do next.
func (a *app) advise(err error) error {
	if err == nil {
		return nil
	}
	// status.Convert would take the text of a wrapping error, with gRPC's prefix in it.
	st := status.FromContextError(err)
	if inner := interface{ GRPCStatus() *status.Status }(nil); errors.As(err, &inner) {
		st = inner.GRPCStatus()
	}
	advice := a.advice(st.Code(), strings.TrimSuffix(st.Message(), "."))
	if st.Code() == codes.Unavailable || st.Code() == codes.DeadlineExceeded {
		return outage{advice}
	}
	if st.Code() == codes.Unimplemented {
		return unknownCall{advice}
	}
	return advice
}

// unknownCall marks the error of a server that lacks a call, as a broker of an older release may.
type unknownCall struct{ error }

func (a *app) advice(code codes.Code, message string) error {
	if a.brokers != nil {
		if advice := a.clusterAdvice(code, message); advice != nil {
			return advice
		}
	}
	switch code {
	case codes.InvalidArgument:
		if strings.Contains(message, "page_token") {
			return errors.New("--page-token is not from this listing; give the one that it printed, with the same filters, or start again without it")
		}
		return errors.New(message)
	case codes.NotFound:
		return fmt.Errorf("%s; '%s queues' lists the queues", message, a.name())
	case codes.FailedPrecondition:
		if strings.Contains(message, "parked keys") {
			message += ", with --include-parked"
		}
		return errors.New(message)
	case codes.DeadlineExceeded:
		return fmt.Errorf("no answer from %s in %s; check --server, or raise --timeout", a.server, a.timeout)
	case codes.Unavailable:
		if _, cause, ok := strings.Cut(message, "authentication handshake failed: "); ok {
			cause, _, _ = strings.Cut(cause, `"; `)
			return fmt.Errorf("TLS with %s failed (%s); check --tls-ca and --tls-server-name", a.server, strings.TrimSuffix(cause, `"`))
		}
		if strings.Contains(message, "server preface") {
			return fmt.Errorf("cannot reach a broker at %s (it does not answer in gRPC, or wants --tls); check that --server is its --listen address", a.server)
		}
		if cause, ok := connectionFailure(message); ok {
			return fmt.Errorf("cannot reach a broker at %s (%s); start reconqd, or set --server or RECONQ_SERVER", a.server, cause)
		}
		return fmt.Errorf("%s is unavailable: %s; try again, or see the broker's log", a.server, message)
	case codes.Unimplemented:
		return fmt.Errorf("%s does not know this call (%s); check that --server is the gRPC address of a current reconqd", a.server, message)
	case codes.Unauthenticated:
		return fmt.Errorf("%s does not know you: %s; see --token-file and --tls-client-cert", a.server, message)
	case codes.PermissionDenied:
		return fmt.Errorf("%s refused the call: %s; ask its operator for access", a.server, message)
	case codes.Internal, codes.DataLoss:
		return fmt.Errorf("%s failed: %s; see the broker's log", a.server, message)
	default:
		return errors.New(message)
	}
}

// connectionFailure picks the cause out of the nested text that gRPC gives for a
// connection that it could not make.
func connectionFailure(message string) (cause string, ok bool) {
	switch {
	case strings.Contains(message, "produced zero addresses"):
		return "no such host", true
	case strings.Contains(message, "connection error"), strings.Contains(message, "resolver error"):
		parts := strings.Split(message, ": ")
		return strings.Trim(parts[len(parts)-1], `"`), true
	}
	return "", false
}
