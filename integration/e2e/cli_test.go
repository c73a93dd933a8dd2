package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

func reconqProgram(t *testing.T) string {
	t.Helper()
	program, err := testenv.Reconq(t.Context())
	rig.Must(t, err)
	return program
}

// waitOutput repeats a reconq command until it succeeds, and its output matches a pattern.
func waitOutput(t *testing.T, b *rig.Broker, pattern string, args ...string) string {
	t.Helper()
	program, want := reconqProgram(t), regexp.MustCompile("(?m)"+pattern)
	var out []byte
	rig.Eventually(t, func(ctx context.Context) (err error) {
		out, err = exec.CommandContext(ctx, program, append(args, "--server", b.Addr)...).CombinedOutput()
		switch {
		case err != nil:
			return fmt.Errorf("reconq %s: %w\n%s", args, err, out)
		case !want.Match(out):
			return fmt.Errorf("reconq %s does not print %q:\n%s", args, pattern, out)
		}
		return nil
	})
	return string(out)
}

func TestACommandLearnsItsCause(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	objects := r.Objects(rig.ConfigMap)
	key := objects.Create("a")
	q, b := startQueue(r, "for: "+objects.Source(everyChange))
	p := rig.StartExecutable(t, reconqProgram(t), "work", q.Name, "--server", b.Addr, "--",
		"sh", "-c", `echo "$RECONQ_CAUSE_WATCH|$RECONQ_CAUSE_EVENT|$RECONQ_CAUSE_OBJECT"`)
	expect := func(line string) {
		t.Helper()
		_, err := p.WaitForLog(rig.Context(t), regexp.MustCompile("^"+regexp.QuoteMeta(line)+"$"))
		rig.Must(t, err)
	}
	expect("|Resync|")
	objects.Delete("a")
	expect("for|Delete|" + key)
}

func TestTheCommandShowsWhatRedisHasLost(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("broken") + rig.Manifest("lossy") + rig.Manifest("sound"))
	for _, name := range []string{"broken", "lossy", "sound"} {
		r.Queue(name, b).Enqueue("a")
	}
	c := redis.NewClient(&redis.Options{Addr: r.Redis.Addr, ReadTimeout: rig.Patience})
	defer c.Close()
	rig.Must(t, c.Del(rig.Context(t), r.Prefix+":{lossy}:ready").Err())
	rig.Must(t, c.Set(rig.Context(t), r.Prefix+":{broken}:ready", "of another type", 0).Err())

	waitOutput(t, b, `^Data lost: +Redis lost .*"ready"`, "describe", "lossy")
	out := waitOutput(t, b, `^broken +pending( +-){6} +Unreadable\nlossy +active +1 .* DataLost\nsound +active +1 `, "queues")
	rig.Mentions(t, "the listing", out, "Warning: the broker cannot read the queue broken: ", "WRONGTYPE")
}
