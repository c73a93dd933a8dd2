package serving

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Report packs this broker's workers, for other brokers to show.
func (q *Queue) Report() []byte {
	// Marshal fails only on invalid UTF-8, which no Hello gets past.
	data, _ := proto.Marshal(&pb.ListWorkersResponse{Workers: q.Dispatcher.Workers()})
	return data
}

// ReadReports unpacks the workers that each broker reported for a queue.
func ReadReports(queue string, reports map[string][]byte) []*pb.Worker {
	var workers []*pb.Worker
	for broker, data := range reports {
		var report pb.ListWorkersResponse
		if proto.Unmarshal(data, &report) != nil {
			continue
		}
		for _, w := range report.GetWorkers() {
			w.Queue, w.Broker = queue, broker
			workers = append(workers, w)
		}
	}
	return workers
}
