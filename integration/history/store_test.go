package history_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// monitor returns a log of every command that a Redis gets from now on.
func monitor(t *testing.T, redis *testenv.Redis) *testenv.Log {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(rig.Context(t), "tcp", redis.Addr)
	rig.Must(t, err)
	commands := &testenv.Log{}
	var reading sync.WaitGroup
	reading.Go(func() { _, _ = io.Copy(commands, conn) }) // It ends when the connection is closed.
	t.Cleanup(func() { conn.Close(); reading.Wait() })
	_, err = io.WriteString(conn, "MONITOR\r\n")
	rig.Must(t, err)
	waitFor(t, commands, "+OK")
	return commands
}

func waitFor(t *testing.T, commands *testenv.Log, text string) {
	t.Helper()
	rig.Eventually(t, func(context.Context) error {
		if !commands.Contains(text) {
			return fmt.Errorf("the monitor of Redis has not shown %q", text)
		}
		return nil
	})
}

func TestNothingInASecretReachesRedis(t *testing.T) {
	t.Parallel()
	// Each key and value in the Secret starts with this. Its length is a multiple of three, so they start alike in base64 too.
	const private = "confidential"
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	inEachMode(t, func(t *testing.T, m mode) {
		redis, err := testenv.StartRedis(rig.Context(t))
		rig.Must(t, err)
		t.Cleanup(func() { rig.Must(t, redis.Stop()) })
		commands := monitor(t, redis)
		s := newScene(t, rig.NewOn(t, rig.New(t).Cluster, redis), m, rig.Kind{APIVersion: "v1", Kind: "Secret", Resource: "secrets"})
		s.control(&corev1.Secret{}, doNothing)

		s.causeAt("a", s.createAs("user", "a", nil))
		lastApplied := func(value string) string {
			return fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, corev1.LastAppliedConfigAnnotation, `{"stringData": {"`+private+`-a": "`+value+`"}}`)
		}
		annotationPath := fmt.Sprintf("metadata.annotations[%q]", corev1.LastAppliedConfigAnnotation)
		for _, c := range []struct{ patch, path string }{
			{fmt.Sprintf(`{"data": {"%s-a": %q}}`, private, encoded(private+"1")), "data"},
			{fmt.Sprintf(`{"data": {"%s-a": %q}}`, private, encoded(private+"2")), "data"},
			{fmt.Sprintf(`{"stringData": {"%s-b": %q}}`, private, private+"3"), "data"},
			{lastApplied(private + "4"), annotationPath},
			{lastApplied(private + "5"), annotationPath},
			{`{"data": null}`, "data"},
		} {
			var want []string
			if m.hasBodies || m.adapter == "rules" && c.path == annotationPath {
				want = []string{c.path}
			}
			rig.Equal(t, "the paths of "+c.patch, s.causeAt("a", s.patchAs("user", "a", c.patch)).GetChangedPaths(), want)
		}
		s.objects.Delete("a")
		s.waitCause("a", "the delete", func(c *pb.Cause) bool { return c.GetEvent() == "Delete" })

		// This writer's name shows that the monitor has caught up, and that a cause's text can be found in it.
		s.causeAt("b", s.createAs("last-writer", "b", map[string]any{"stringData": map[string]any{private: private}}))
		waitFor(t, commands, "last-writer")
		for _, text := range []string{private, encoded(private)} {
			rig.Equal(t, "whether Redis was sent "+text, commands.Contains(text), false)
		}
	})
}

func TestHistoryOutlivesABroker(t *testing.T) {
	t.Parallel()
	s := newScene(t, rig.New(t), metadataRules, rig.Widget)
	worker := s.queue.Work(func(_ context.Context, d client.Delivery) (client.Result, error) {
		if d.Attempt == 1 {
			return client.Result{}, rig.ErrFail
		}
		return client.Result{}, nil
	})
	version := s.createAs("user", "a", widgetSpec())
	before := s.waitHistory("a", "a failure and its retry", func(h *pb.GetKeyHistoryResponse) bool {
		return len(h.GetRuns()) == 2 && h.GetRuns()[0].GetResult() == pb.RunResult_RUN_RESULT_ACK
	}).GetRuns()
	retry, failure := before[0], before[1]
	rig.Equal(t, "the reason of the retry", retry.GetReason(), pb.RunReason_RUN_REASON_RETRY)
	rig.Equal(t, "the failure", []string{failure.GetWorker(), failure.GetError()}, []string{worker.Name, rig.ErrFail.Error()})
	rig.Equal(t, "its cause", failure.GetCause(), &pb.Cause{Watch: "for", Event: "Create", Object: s.objects.Key("a"), ResourceVersion: version, Writer: "user"})
	worker.Stop()

	s.broker.Kill()
	s.broker.Start()
	after := s.waitHistory("a", "anything", func(*pb.GetKeyHistoryResponse) bool { return true })
	rig.Equal(t, "the runs after a kill", after.GetRuns(), before)

	// A broker that is told to stop first stores the runs that it has only just seen.
	worker = s.queue.Work(rig.Ack)
	version = s.patchAs("user", "a", `{"spec": {"size": "large"}}`)
	s.queue.Quiesce(s.objects)
	worker.Stop()
	s.broker.Stop()
	s.broker.Start()
	s.causeAt("a", version)
}
