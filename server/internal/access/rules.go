package access

import (
	"context"
	"slices"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	pb "github.com/reconq/reconq/proto/reconq/v1"
	"github.com/reconq/reconq/server/internal/keda"
	"github.com/reconq/reconq/server/internal/keda/externalscaler"
)

// rule says who may call a method. The zero rule admits any caller that is known.
type rule struct {
	// public admits anybody.
	public bool
	// verb is needed on the queue that the request names.
	verb Verb
	// lists says that a request which names no queue is about those that the caller may view.
	lists bool
	// traffic says which of the caller's allowances the call is counted against.
	traffic traffic
}

// rules has every method that can be called.
var rules = map[string]rule{
	pb.WorkerService_Work_FullMethodName:    {verb: Work},
	pb.WorkerService_Enqueue_FullMethodName: {verb: Enqueue},

	// The broker also asks whether the caller may read the objects, since only it knows which they are.
	pb.ObjectService_Map_FullMethodName:                 {verb: Enqueue},
	pb.ObjectService_GetObject_FullMethodName:           {verb: Work, traffic: reads},
	pb.ObjectService_ListObjects_FullMethodName:         {verb: Work, traffic: reads},
	pb.ObjectService_RememberIndexValues_FullMethodName: {verb: Work, traffic: reads},

	pb.OperatorService_ListQueues_FullMethodName:    {verb: View, lists: true},
	pb.OperatorService_ListWorkers_FullMethodName:   {verb: View, lists: true},
	pb.OperatorService_GetQueue_FullMethodName:      {verb: View},
	pb.OperatorService_ListKeys_FullMethodName:      {verb: View},
	pb.OperatorService_GetKey_FullMethodName:        {verb: View},
	pb.OperatorService_TailQueue_FullMethodName:     {verb: View},
	pb.OperatorService_ListGroups_FullMethodName:    {verb: View},
	pb.OperatorService_GetKeyHistory_FullMethodName: {verb: View},
	pb.OperatorService_ListBusyKeys_FullMethodName:  {verb: View},
	pb.OperatorService_GetVersion_FullMethodName:    {},
	pb.OperatorService_PauseQueue_FullMethodName:    {verb: Administer},
	pb.OperatorService_ResumeQueue_FullMethodName:   {verb: Administer},
	pb.OperatorService_RetryKeys_FullMethodName:     {verb: Administer},
	pb.OperatorService_DropKeys_FullMethodName:      {verb: Administer},
	pb.OperatorService_CancelRuns_FullMethodName:    {verb: Administer},
	pb.OperatorService_HoldGroup_FullMethodName:     {verb: Administer},
	pb.OperatorService_ReleaseGroup_FullMethodName:  {verb: Administer},
	pb.OperatorService_ResyncQueue_FullMethodName:   {verb: Administer},
	pb.OperatorService_PurgeQueue_FullMethodName:    {verb: Administer},

	externalscaler.ExternalScaler_IsActive_FullMethodName:       {verb: View},
	externalscaler.ExternalScaler_StreamIsActive_FullMethodName: {verb: View},
	externalscaler.ExternalScaler_GetMetricSpec_FullMethodName:  {verb: View},
	externalscaler.ExternalScaler_GetMetrics_FullMethodName:     {verb: View},

	grpc_health_v1.Health_Check_FullMethodName: {public: true},
	grpc_health_v1.Health_List_FullMethodName:  {public: true},
	grpc_health_v1.Health_Watch_FullMethodName: {},

	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      {},
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: {},
}

// queueOf returns the queue that a request, or the first of a stream, is about.
func queueOf(request any) string {
	switch r := request.(type) {
	case *pb.WorkRequest:
		return r.GetHello().GetQueue()
	case *pb.MapRequest:
		return r.GetHello().GetQueue()
	case *externalscaler.ScaledObjectRef:
		return keda.QueueOf(r)
	case *externalscaler.GetMetricsRequest:
		return keda.QueueOf(r.GetScaledObjectRef())
	case interface{ GetQueue() string }:
		return r.GetQueue()
	}
	return everyQueue
}

// redact removes from a response everything about queues that the caller may not view. Manifest errors can
// be about any queue, so only a caller that may view all queues sees them.
func (g *Guard) redact(ctx context.Context, caller *Principal, response any) (err error) {
	hidden := func(queue string) bool {
		allowed := false
		if err == nil {
			allowed, err = g.policy.Allows(ctx, caller, View, queue)
		}
		return !allowed
	}
	switch r := response.(type) {
	case *pb.ListQueuesResponse:
		if hidden(everyQueue) {
			r.Queues, r.ManifestError = slices.DeleteFunc(r.Queues, func(q *pb.Queue) bool { return hidden(q.GetName()) }), ""
		}
	case *pb.ListWorkersResponse:
		if len(r.GetWorkers()) > 0 && hidden(everyQueue) {
			r.Workers = slices.DeleteFunc(r.Workers, func(w *pb.Worker) bool { return hidden(w.GetQueue()) })
		}
	case *pb.GetQueueResponse:
		if r.GetManifestError() != "" && hidden(everyQueue) {
			r.ManifestError = ""
		}
	}
	return err
}
