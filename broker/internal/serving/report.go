package serving

import (
	"context"
	"encoding/json"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/broker/internal/serving/reconqreport"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// BrokerState is what a broker tells the others of how it serves a queue. reconqreport.State
// describes its fields, and its JSON is the report's legacy_state.
type BrokerState struct {
	Revision  int64  `json:"revision"`
	HasFile   bool   `json:"hasFile,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Message   string `json:"message,omitempty"`
	Authority string `json:"-"`

	Warnings         []string `json:"-"`
	WarningsComplete bool     `json:"-"`
}

func (q *Instance) state() BrokerState {
	own := q.delivery.ownStatus()
	warnings, complete := q.warner.current()
	return BrokerState{
		Revision: q.revision(), HasFile: q.agreement.lastLoaded().Origin.IsFile(),
		Reason: own.Reason, Message: own.Message, Authority: q.admission.knownAuthority(),
		Warnings: warnings, WarningsComplete: complete,
	}
}

// report reports to the store, and returns the revision in force.
func (q *Instance) report(ctx context.Context) (int64, error) {
	return q.Store.Report(ctx, q.Broker, q.Report())
}

// Report packs this broker's workers, State and claims, for other brokers to read.
func (q *Instance) Report() []byte {
	return packReport(q.Dispatcher.Workers(), q.state(), q.applications.currentLine().claims()...)
}

func packReport(workers []*pb.Worker, s BrokerState, claims ...*reconqreport.Claim) []byte {
	legacy, _ := json.Marshal(s) // It is plain data.
	// Marshal fails only on invalid UTF-8, which neither a Hello nor a status can hold.
	data, _ := proto.Marshal(&reconqreport.Report{
		Workers: workers,
		State: &reconqreport.State{
			Revision: s.Revision, HasFile: s.HasFile, Reason: s.Reason, Message: s.Message, Authority: s.Authority,
			Warnings: s.Warnings, WarningsComplete: s.WarningsComplete,
		},
		Claims:      claims,
		LegacyState: legacy,
	})
	return data
}

// ReadStates unpacks the state that each broker reported, in no order. It leaves out
// a report that it cannot read.
func ReadStates(reports map[string][]byte) (states []BrokerState) {
	for _, data := range reports {
		var (
			report reconqreport.Report
			legacy BrokerState
		)
		if proto.Unmarshal(data, &report) != nil {
			continue
		}
		if s := report.GetState(); s != nil {
			states = append(states, BrokerState{s.GetRevision(), s.GetHasFile(), s.GetReason(), s.GetMessage(), s.GetAuthority(), s.GetWarnings(), s.GetWarningsComplete()})
		} else if json.Unmarshal(report.GetLegacyState(), &legacy) == nil {
			states = append(states, legacy)
		}
	}
	return states
}

// AnyFile reports whether some broker has a file for the queue.
func AnyFile(states []BrokerState) bool {
	return slices.ContainsFunc(states, func(s BrokerState) bool { return s.HasFile })
}

// ReadReports unpacks the workers that each broker reported for a queue.
func ReadReports(queue string, reports map[string][]byte) []*pb.Worker {
	var workers []*pb.Worker
	for broker, data := range reports {
		var report reconqreport.Report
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
