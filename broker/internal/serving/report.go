package serving

import (
	"encoding/json"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/broker/internal/feed"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// stateField holds a State, as JSON, beside the fields of a report's list of workers.
const stateField protowire.Number = 1000

// State is what a broker tells the others of how it serves a queue.
type State struct {
	// Revision is that of the spec that it runs by.
	Revision int64 `json:"revision"`
	// HasFile says that it has a file for the queue.
	HasFile bool `json:"hasFile,omitempty"`
	// Reason and Message say why the queue is pending there. They are empty if it is active.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

func (q *Queue) state() State {
	q.mu.Lock()
	s, f := State{Revision: q.inForce.Revision, HasFile: q.loaded.Origin.IsFile()}, q.feed
	q.mu.Unlock()
	status := feed.Starting
	if f != nil {
		status, _ = f.Describe()
	}
	s.Reason, s.Message = status.GetReason(), status.GetMessage()
	return s
}

// Report packs this broker's workers and State, for other brokers to read.
func (q *Queue) Report() []byte {
	// Marshal fails only on invalid UTF-8, which no Hello gets past.
	data, _ := proto.Marshal(&pb.ListWorkersResponse{Workers: q.Dispatcher.Workers()})
	state, _ := json.Marshal(q.state()) // It is plain data.
	return protowire.AppendBytes(protowire.AppendTag(data, stateField, protowire.BytesType), state)
}

// ReadStates unpacks the state that each broker reported, in no order.
func ReadStates(reports map[string][]byte) (states []State) {
	for _, data := range reports {
		for {
			number, _, size := protowire.ConsumeField(data)
			if size < 0 {
				break
			}
			if number == stateField {
				var s State
				if value, _ := protowire.ConsumeBytes(data[protowire.SizeTag(number):]); json.Unmarshal(value, &s) == nil {
					states = append(states, s)
				}
			}
			data = data[size:]
		}
	}
	return states
}

// AnyFile reports whether some broker has a file for the queue.
func AnyFile(states []State) bool {
	return slices.ContainsFunc(states, func(s State) bool { return s.HasFile })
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
