package serving

import (
	"encoding/hex"
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reconq/reconq/broker/internal/serving/reconqreport"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// releasedReport was taken from Redis, where reconqd of the first release had written it.
const releasedReport = "0a2c0a08766d2d3239333933220f3132372e302e302e313a343837353428033003420b08bcd3bdd9061080ccc86c" +
	"c23e8a017b227265766973696f6e223a313739383236393337323137303734322c2268617346696c65223a747275652c22726561736f6e223a22" +
	"4e6f74536572766564222c226d657373616765223a227761746368205c22666f725c223a2074686520636c757374657220646f6573206e6f7420" +
	"7365727665205468696e6720696e20782e746573742f7631227d"

var (
	reportedState = BrokerState{
		Revision: 1798269372170742, HasFile: true,
		Reason: "NotServed", Message: `watch "for": the cluster does not serve Thing in x.test/v1`,
	}
	reportedWorker = &pb.Worker{
		Name: "vm-29393", Address: "127.0.0.1:48754", Concurrency: 3, Credits: 3,
		ConnectTime: timestamppb.New(time.Unix(1798269372, 227681792)),
	}
)

// readAsReleased reads a report in the way of the first release: as a ListWorkersResponse,
// and then field by field in search of number 1000.
func readAsReleased(t *testing.T, data []byte) (workers []*pb.Worker, states []map[string]any) {
	t.Helper()
	var list pb.ListWorkersResponse
	must(t, proto.Unmarshal(data, &list))
	for len(data) > 0 {
		number, _, size := protowire.ConsumeField(data)
		must(t, protowire.ParseError(size))
		if number == 1000 {
			var state map[string]any
			value, _ := protowire.ConsumeBytes(data[protowire.SizeTag(number):])
			must(t, json.Unmarshal(value, &state))
			states = append(states, state)
		}
		data = data[size:]
	}
	return list.GetWorkers(), states
}

func TestAReleasedBrokersReportIsRead(t *testing.T) {
	data, err := hex.DecodeString(releasedReport)
	must(t, err)
	reports := map[string][]byte{"old": data, "damaged": data[:20]}
	if diff := cmp.Diff([]BrokerState{reportedState}, ReadStates(reports)); diff != "" {
		t.Error(diff)
	}
	want := proto.CloneOf(reportedWorker)
	want.Queue, want.Broker = "q", "old"
	if diff := cmp.Diff([]*pb.Worker{want}, ReadReports("q", reports), protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestAReleasedBrokerReadsAReportAsItDoesItsOwn(t *testing.T) {
	released, err := hex.DecodeString(releasedReport)
	must(t, err)
	wantWorkers, wantStates := readAsReleased(t, released)
	workers, states := readAsReleased(t, packReport([]*pb.Worker{reportedWorker}, reportedState))
	if diff := cmp.Diff(wantWorkers, workers, protocmp.Transform()) + cmp.Diff(wantStates, states); diff != "" || len(states) != 1 {
		t.Errorf("got %d states: %s", len(states), diff)
	}
}

func TestTheStateWinsOverItsLegacyForm(t *testing.T) {
	var report reconqreport.Report
	must(t, proto.Unmarshal(packReport(nil, reportedState), &report))
	report.LegacyState = []byte(`{"revision":1}`)
	data, err := proto.Marshal(&report)
	must(t, err)
	if diff := cmp.Diff([]BrokerState{reportedState}, ReadStates(map[string][]byte{"new": data})); diff != "" {
		t.Error(diff)
	}
}
