package security_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestRefusalsHaveTheRightCode(t *testing.T) {
	t.Parallel()
	s := newScene(t, "--auth", "kubernetes", "--log-level", "debug")
	worker, forTheCluster, forAnother := s.account("reconq", "ours", "work"), s.account("", "", "work"), s.account("vault", "", "work")
	work := func(q *rig.Queue) error { return q.Client.Work(rig.Context(t), q.Name, rig.Ack) }

	expect(t, "no token", work(s.as("ours")), codes.Unauthenticated, "has no token")
	expect(t, "the API server's audience", work(s.as("ours", forTheCluster.credentials())), codes.Unauthenticated, `audience "reconq"`)
	expect(t, "another audience", work(s.as("ours", forAnother.credentials())), codes.Unauthenticated, `audience "reconq"`)
	expect(t, "another team's queue", work(s.as("theirs", worker.credentials())), codes.PermissionDenied, `lacks the right "work" on queue "theirs"`)
	expect(t, "a queue that does not exist", work(s.as("secret", worker.credentials())), codes.PermissionDenied, "lacks the right")
	purge, err := s.as("ours", worker.credentials()).Operator.PurgeQueue(rig.Context(t), &pb.PurgeQueueRequest{Queue: "ours"})
	rig.Must(t, err)
	_, err = purge.Recv()
	expect(t, "a worker's purge", err, codes.PermissionDenied, `"administer"`)

	admin := s.account("reconq", "ours", "administer")
	_, err = s.as("ours", admin.credentials()).Operator.DropKeys(rig.Context(t), &pb.DropKeysRequest{Queue: "ours", Keys: []string{"a", `b" code=OK`}})
	rig.Must(t, err)
	for _, line := range []string{
		"caller=" + worker.user + " address=127.0.0.1 action=PurgeQueue queue=ours code=PermissionDenied",
		"caller=" + admin.user + ` address=127.0.0.1 action=DropKeys queue=ours code=OK count=2 keys="[\"a\" \"b\\\" code=OK\"]"`,
	} {
		_, err := s.broker.WaitForLog(rig.Context(t), regexp.MustCompile(regexp.QuoteMeta(line)))
		rig.Must(t, err)
	}
	for _, a := range []account{worker, forTheCluster, admin} {
		if s.broker.Log.Contains(a.token[strings.LastIndex(a.token, "."):]) {
			t.Error("a token is in the log")
		}
	}
}

func TestBadTokensCannotFloodTheAPIServer(t *testing.T) {
	t.Parallel()
	s := newScene(t, "--auth", "kubernetes")
	operator, known := pb.NewOperatorServiceClient(s.broker.Dial()), s.account("reconq", "", "view")
	list := func(a account) error {
		_, err := operator.ListQueues(a.into(rig.Context(t)), &pb.ListQueuesRequest{})
		return err
	}
	rig.Must(t, list(known))
	var err error
	for i := 0; i < 500 && status.Code(err) != codes.ResourceExhausted; i++ {
		err = list(account{token: fmt.Sprint("bad-", i)})
	}
	expect(t, "a flood", err, codes.ResourceExhausted, "bad tokens")
	rig.Must(t, list(known))
}

func TestListsShowOnlyWhatTheCallerMayView(t *testing.T) {
	t.Parallel()
	s := newScene(t, "--auth", "kubernetes")
	all := s.account("reconq", "", "view", "work")
	for _, name := range []string{"ours", "theirs"} {
		q := s.as(name, all.credentials())
		q.Work(rig.Ack)
		q.WaitInfo("served", func(info *pb.Queue) bool { return info.GetWorkers() == 1 })
	}
	s.grant(s.Namespace, "reconq:cert:"+s.Namespace, "theirs", "view")
	for want, credentials := range map[string]client.Option{
		"ours theirs ours theirs ": all.credentials(),
		"ours ours ":               s.account("reconq", "ours", "view").credentials(),
		"":                         s.account("reconq", "ours", "work").credentials(),
		// Under this mode a certificate's organizations give no right.
		"theirs theirs ": s.withCert(s.issue(s.ca, time.Hour, s.Namespace, "system:masters", "reconq:view:*")),
	} {
		operator, got := s.as("ours", credentials).Operator, ""
		queues, err := operator.ListQueues(rig.Context(t), &pb.ListQueuesRequest{})
		rig.Must(t, err)
		workers, err := operator.ListWorkers(rig.Context(t), &pb.ListWorkersRequest{})
		rig.Must(t, err)
		for _, q := range queues.GetQueues() {
			got += q.GetName() + " "
		}
		for _, w := range workers.GetWorkers() {
			got += w.GetQueue() + " "
		}
		if got != want {
			t.Errorf("the lists show %q, want %q", got, want)
		}
	}
}

func TestARightThatIsWithdrawnEndsTheStream(t *testing.T) {
	t.Parallel()
	s := newScene(t, "--auth", "kubernetes")
	worker := s.account("reconq", "ours", "work")
	stream, err := pb.NewWorkerServiceClient(s.broker.Dial()).Work(worker.into(rig.Context(t)))
	rig.Must(t, err)
	rig.Must(t, stream.Send(&pb.WorkRequest{Hello: &pb.Hello{Queue: "ours", Worker: "w"}}))
	_, err = stream.Recv()
	rig.Must(t, err)

	rig.Must(t, s.Kube.RbacV1().ClusterRoleBindings().Delete(rig.Context(t), worker.name, metav1.DeleteOptions{}))
	for err == nil {
		_, err = stream.Recv()
	}
	expect(t, "the stream's end", err, codes.PermissionDenied, `lacks the right "work"`)
}

// Everything is replaced during one run: the CA, the broker's certificate and the token.
// Then the old token loses its right, which ends the stream that it opened.
func TestRotationBreaksNoRun(t *testing.T) {
	t.Parallel()
	s := newScene(t, "--auth", "kubernetes")
	old, fresh := s.account("reconq", "ours", "work"), s.account("reconq", "ours", "work")
	admin := s.as("ours", s.account("reconq", "", "enqueue", "view").credentials())
	q := s.as("ours", old.credentials())
	hold, release := rig.Hold()
	q.Work(hold)
	admin.Enqueue("a")
	q.WaitStart("a", 1)
	address := func(ctx context.Context) (string, error) {
		response, err := admin.Operator.ListWorkers(ctx, &pb.ListWorkersRequest{Queue: "ours"})
		if len(response.GetWorkers()) != 1 {
			return "", errors.Join(err, errors.New("there is not one worker"))
		}
		return response.GetWorkers()[0].GetAddress(), nil
	}
	before, err := address(rig.Context(t))
	rig.Must(t, err)

	ca := s.newCA()
	rig.Must(t, errors.Join(os.WriteFile(s.ca.File, ca.PEM, 0o600), ca.Issue(s.cert, s.key, time.Hour, "broker"),
		os.WriteFile(old.tokenFile, []byte(fresh.token), 0o600),
		s.Kube.RbacV1().ClusterRoleBindings().Delete(rig.Context(t), old.name, metav1.DeleteOptions{})))
	rig.Eventually(t, func(ctx context.Context) error {
		now, err := address(ctx)
		if now == before {
			err = errors.New("the worker has its old stream")
		}
		return err
	})
	release()
	if totals := admin.WaitEmpty().GetTotals(); totals.GetLeases() != 1 || totals.GetAcks() != 1 || q.WaitEnd("a", 1).Interrupted != "" {
		t.Errorf("the run was broken: %v, %v", totals, q.Runs())
	}
}

func TestKnownCallersOutlastTheAPIServer(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	link := r.Proxy(r.Cluster.Addr)
	kubeconfig, err := r.Cluster.WriteKubeconfig(r.Cluster.ConfigVia(link.Addr))
	rig.Must(t, err)
	s := newScene(t, "--auth", "kubernetes", "--kubeconfig", kubeconfig, "--max-stream-age", "1s")
	q := s.as("ours", s.account("reconq", "", "work", "enqueue").credentials())
	q.Work(rig.Ack)
	q.Enqueue("before")
	q.WaitEnd("before", 1)

	link.Cut()
	// The worker reconnects all the time, so this comes once its right has been asked for again.
	_, err = s.broker.WaitForLog(rig.Context(t), regexp.MustCompile("cannot check callers.*SubjectAccessReview"))
	rig.Must(t, err)
	q.Enqueue("during")
	q.WaitEnd("during", 1)
	stranger := s.as("ours", s.account("reconq", "", "enqueue").credentials())
	expect(t, "a new caller", stranger.Client.Enqueue(rig.Context(t), "ours", client.Event{Key: "a"}), codes.Unavailable, "cannot check the caller")
}

func TestTheCommandSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	s := newScene(t, "--auth", "kubernetes")
	reconq, err := testenv.Reconq(t.Context())
	rig.Must(t, err)
	viewer := s.account("reconq", "ours", "view")
	for _, c := range []struct{ flags, want string }{
		{"", "wants --tls"},
		{"--tls", "check --tls-ca"},
		{"--tls-ca " + s.ca.File, "see --token-file"},
		{"--tls-ca " + s.cert + ".missing", "no such file"},
		{"--token-file " + viewer.token, "read the token file"},
		{"--tls-ca " + s.ca.File + " --tls-server-name other --token-file " + viewer.tokenFile, "not other"},
		{"--tls-ca " + s.ca.File + " --tls-server-name localhost --token-file " + viewer.tokenFile, "ours "},
	} {
		out, _ := exec.CommandContext(rig.Context(t), reconq, append(strings.Fields(c.flags), "--server", s.broker.Addr, "queues")...).CombinedOutput()
		if !strings.Contains(string(out), c.want) || strings.Contains(string(out), viewer.token) {
			t.Errorf("%.60s: got %s, want %q", c.flags, out, c.want)
		}
	}
}
