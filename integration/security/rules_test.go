package security_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/reconq/reconq/integration/internal/rig"
)

// A method that is added to the server fails here until it has a rule, and a line below.
func TestEveryMethodNeedsItsOwnRight(t *testing.T) {
	t.Parallel()
	s := newScene(t, "--auth", "kubernetes")
	conn := s.broker.Dial()
	callers := []struct {
		name string
		account
	}{
		{"known", s.account("reconq", "")}, {"work", s.account("reconq", "ours", "work")}, {"enqueue", s.account("reconq", "ours", "enqueue")},
		{"view", s.account("reconq", "ours", "view")}, {"administer", s.account("reconq", "ours", "administer")},
		{"stranger", s.account("reconq", "theirs", "work", "enqueue", "view", "administer")},
	}

	got := map[string]string{}
	for _, method := range methods(t, callers[0].into(rig.Context(t)), conn) {
		name := string(method.Parent().Name() + "." + method.Name())
		if status.Code(try(rig.Context(t), conn, method)) != codes.Unauthenticated {
			got[name] = "public"
			continue
		}
		var admitted []string
		for _, c := range callers {
			if code := status.Code(try(c.into(rig.Context(t)), conn, method)); code != codes.PermissionDenied {
				admitted = append(admitted, c.name)
			}
		}
		if got[name] = strings.Join(admitted, " "); len(admitted) == len(callers) {
			got[name] = "known"
		}
	}
	want := map[string]string{}
	for who, names := range map[string]string{
		"public":  "Health.Check Health.List",
		"known":   "Health.Watch ServerReflection.ServerReflectionInfo OperatorService.ListQueues OperatorService.GetVersion",
		"work":    "WorkerService.Work ObjectService.GetObject ObjectService.ListObjects ObjectService.RememberIndexValues",
		"enqueue": "WorkerService.Enqueue ObjectService.Map",
		"view": "OperatorService.GetQueue OperatorService.ListKeys OperatorService.GetKey OperatorService.ListWorkers " +
			"OperatorService.ListGroups " +
			"OperatorService.TailQueue ExternalScaler.IsActive ExternalScaler.StreamIsActive ExternalScaler.GetMetricSpec ExternalScaler.GetMetrics",
		"administer": "OperatorService.PauseQueue OperatorService.ResumeQueue OperatorService.RetryKeys OperatorService.DropKeys " +
			"OperatorService.ResyncQueue OperatorService.PurgeQueue OperatorService.CancelRuns OperatorService.HoldGroup OperatorService.ReleaseGroup",
	} {
		for name := range strings.FieldsSeq(names) {
			want[name] = who
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("who may call what differs (-want +got):\n%s", diff)
	}
}

// methods asks the server what it serves.
func methods(t *testing.T, ctx context.Context, conn *grpc.ClientConn) (all []protoreflect.MethodDescriptor) {
	stream, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	rig.Must(t, err)
	ask := func(request *reflection.ServerReflectionRequest) *reflection.ServerReflectionResponse {
		rig.Must(t, stream.Send(request))
		response, err := stream.Recv()
		rig.Must(t, err)
		return response
	}
	services := ask(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_ListServices{}}).GetListServicesResponse().GetService()
	var set descriptorpb.FileDescriptorSet
	seen := map[string]bool{}
	for _, service := range services {
		response := ask(&reflection.ServerReflectionRequest{
			MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service.GetName()},
		})
		for _, data := range response.GetFileDescriptorResponse().GetFileDescriptorProto() {
			file := &descriptorpb.FileDescriptorProto{}
			if rig.Must(t, proto.Unmarshal(data, file)); !seen[file.GetName()] {
				set.File, seen[file.GetName()] = append(set.File, file), true
			}
		}
	}
	files, err := protodesc.NewFiles(&set)
	rig.Must(t, err)
	for _, service := range services {
		found, err := files.FindDescriptorByName(protoreflect.FullName(service.GetName()))
		rig.Must(t, err)
		for list, i := found.(protoreflect.ServiceDescriptor).Methods(), 0; i < list.Len(); i++ {
			all = append(all, list.Get(i))
		}
	}
	return all
}

// try makes a call about the queue "ours", and returns the error that it starts with.
func try(ctx context.Context, conn *grpc.ClientConn, method protoreflect.MethodDescriptor) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	desc := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	stream, err := conn.NewStream(ctx, desc, "/"+string(method.Parent().FullName())+"/"+string(method.Name()))
	if err != nil {
		return err
	}
	request := dynamicpb.NewMessage(method.Input())
	nameQueue(request)
	if err := errors.Join(stream.SendMsg(request), stream.CloseSend()); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	// A stream that has nothing to say yet shows by its headers that it was let in.
	if header, _ := stream.Header(); len(header) > 0 {
		return nil
	}
	return stream.RecvMsg(&emptypb.Empty{})
}

func nameQueue(m protoreflect.Message) {
	ours := protoreflect.ValueOfString("ours")
	for fields, i := m.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		switch f := fields.Get(i); f.Name() {
		case "queue":
			m.Set(f, ours)
		case "scaler_metadata":
			m.Mutable(f).Map().Set(protoreflect.ValueOfString("queue").MapKey(), ours)
		case "hello", "scaled_object_ref":
			nameQueue(m.Mutable(f).Message())
		}
	}
}
