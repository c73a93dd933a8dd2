package dashboard

import (
	"context"
	"errors"
	"io"
	"mime"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// maxBodyBytes fits a page of keys of the greatest length.
	maxBodyBytes = 1 << 20
	callTimeout  = 15 * time.Second
)

// methods are all that the page can call.
var methods = []string{
	pb.OperatorService_GetVersion_FullMethodName,
	pb.OperatorService_ListQueues_FullMethodName,
	pb.OperatorService_GetQueue_FullMethodName,
	pb.OperatorService_ListWorkers_FullMethodName,
	pb.OperatorService_ListKeys_FullMethodName,
	pb.OperatorService_GetKey_FullMethodName,
	pb.OperatorService_GetKeyHistory_FullMethodName,
	pb.OperatorService_ListBusyKeys_FullMethodName,
	pb.OperatorService_ListGroups_FullMethodName,
	pb.OperatorService_PauseQueue_FullMethodName,
	pb.OperatorService_ResumeQueue_FullMethodName,
	pb.OperatorService_RetryKeys_FullMethodName,
	pb.OperatorService_DropKeys_FullMethodName,
	pb.OperatorService_CancelRuns_FullMethodName,
	pb.OperatorService_HoldGroup_FullMethodName,
	pb.OperatorService_ReleaseGroup_FullMethodName,
}

var httpStatuses = map[codes.Code]int{
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.FailedPrecondition: http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.Unavailable:        http.StatusServiceUnavailable,
	codes.DeadlineExceeded:   http.StatusGatewayTimeout,
}

// RegisterService serves those of a service's methods that the page calls.
func (d *Dashboard) RegisterService(desc *grpc.ServiceDesc, service any) {
	for _, m := range desc.Methods {
		if slices.Contains(methods, "/"+desc.ServiceName+"/"+m.MethodName) {
			d.mux.Handle("POST "+prefix+"call/"+m.MethodName, d.call(m.Handler, service))
		}
	}
}

// call answers with protojson, or with the text of an error.
func (d *Dashboard) call(handler grpc.MethodHandler, service any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Another site can send this type only after a preflight, which is never granted.
		if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
			http.Error(w, "the content type must be application/json", http.StatusUnsupportedMediaType)
			return
		}
		ctx, cancel := context.WithTimeout(withCaller(r), callTimeout)
		defer cancel()
		response, err := handler(service, ctx, func(request any) error { return decode(w, r, request.(proto.Message)) }, d.config.Interceptor)
		var body []byte
		if err == nil {
			body, err = protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(response.(proto.Message))
		}
		if err != nil {
			d.refuse(w, status.Convert(err))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}
}

// withCaller puts a request's credentials and address where gRPC would.
func withCaller(r *http.Request) context.Context {
	address, _ := netip.ParseAddrPort(r.RemoteAddr) // A Unix socket's caller has none.
	p := &peer.Peer{Addr: net.TCPAddrFromAddrPort(address)}
	if r.TLS != nil {
		p.AuthInfo = credentials.TLSInfo{State: *r.TLS}
	}
	return metadata.NewIncomingContext(peer.NewContext(r.Context(), p), metadata.MD{"authorization": r.Header.Values("Authorization")})
}

func decode(w http.ResponseWriter, r *http.Request, request proto.Message) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return status.Error(codes.ResourceExhausted, "the request is longer than the limit of 1 MiB")
	}
	if err == nil {
		w.Header().Del("Connection") // With the body read, the connection can serve again.
		err = protojson.Unmarshal(body, request)
	}
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "cannot read the request: %.200s", err.Error())
	}
	return nil
}

func (d *Dashboard) refuse(w http.ResponseWriter, s *status.Status) {
	code, known := httpStatuses[s.Code()]
	if !known {
		code = http.StatusInternalServerError
	}
	if code == http.StatusUnauthorized && d.config.TakesTokens {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	http.Error(w, s.Message(), code)
}
