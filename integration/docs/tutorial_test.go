package docs

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// shown has what the tutorial's text relies on in the output of each command that it shows with a prompt,
// in order. Both the real output and the page's sample must match.
var shown = []string{
	`(?m)^app +active .*NeedsWorker`,
	`\ANAME .*\n(.* app .*\n){3}\z`,
	`(?m)^blog +0/2 .*\nshop +0/2 `,
	`(?m)^shop +0/5 `,
	`\ANAME .*\n(.* app .*\n){2}\z`,
	`succeeded +Update of default/settings .* kubectl-patch.* data\.color`,
	`(?s)default/blog has been ready.*paused.*Writer: +kubectl-patch[^\n]*\nChanged: +spec\.image`,
	`\Aweb:2\s*\z`,
}

func TestTutorial(t *testing.T) {
	t.Parallel()
	program, err := testenv.Build(t.Context(), "integration/playground")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	shell := openPlayground(t, program)

	next := 0
	for _, p := range parse("docs/tutorial.md", read(t, "docs/tutorial.md")).pieces {
		switch {
		case p.kind == "sh" && p.text != "make playground\n":
			if strings.Contains(p.text, "kubectl patch") {
				shell.awaitRest(ctx, t)
			}
			if out, ok := shell.run(ctx, t, p.text); !ok {
				t.Fatalf("line %d failed:\n%s", p.line, out)
			}
		case p.kind == "console":
			for _, session := range strings.Split("\n"+p.text, "\n$ ")[1:] {
				command, sample, _ := strings.Cut(session, "\n")
				if next == len(shown) {
					t.Fatalf("nothing is expected of %s", command)
				}
				want := regexp.MustCompile(shown[next])
				if next++; !want.MatchString(strings.TrimSpace(sample) + "\n") {
					t.Errorf("the sample output of %s does not match %s", command, want)
				}
				shell.repeatUntil(ctx, t, command, want)
			}
		}
	}
	if next != len(shown) {
		t.Errorf("the tutorial shows %d outputs, want %d", next, len(shown))
	}

	folder, _ := shell.run(ctx, t, "pwd")
	must(t, shell.input.Close())
	must(t, shell.Wait(ctx))
	if _, err := os.Stat(strings.TrimSpace(folder)); !os.IsNotExist(err) {
		t.Errorf("the playground has left %s behind: %v", folder, err)
	}
}

// playground is the shell that the reader types into.
type playground struct {
	*testenv.Process
	input  io.WriteCloser
	blocks int
}

func openPlayground(t *testing.T, program string) *playground {
	t.Helper()
	var p playground
	var err, pipeErr error
	p.Process, err = testenv.StartProcess(testenv.Command{Path: program, Adjust: func(cmd *exec.Cmd) { p.input, pipeErr = cmd.StdinPipe() }})
	must(t, err)
	must(t, pipeErr)
	// After a failure there is nothing more to report.
	t.Cleanup(func() { _ = p.Stop(context.Background()) })
	return &p
}

// run returns the output of some commands, and whether all of them succeeded.
func (p *playground) run(ctx context.Context, t *testing.T, commands string) (output string, ok bool) {
	t.Helper()
	p.blocks++
	_, err := fmt.Fprintf(p.input, "failed=; trap 'failed=yes' ERR; echo begin %d\n%s\necho; echo \"end %[1]d $failed.\"\n", p.blocks, commands)
	must(t, err)
	end, err := p.WaitForLog(ctx, regexp.MustCompile(fmt.Sprintf(`^end %d (yes)?\.$`, p.blocks)))
	must(t, err)
	_, output, _ = strings.Cut(p.Log.String(), fmt.Sprintf("begin %d\n", p.blocks))
	output, _, _ = strings.Cut(output, "\n"+end[0])
	return output, end[1] == ""
}

// repeatUntil stands in for the moment that a reader takes to type a command.
func (p *playground) repeatUntil(ctx context.Context, t *testing.T, command string, want *regexp.Regexp) {
	t.Helper()
	patient, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	must(t, testenv.Eventually(patient, func(context.Context) error {
		out, ok := p.run(ctx, t, command)
		if !ok || !want.MatchString(out) {
			return fmt.Errorf("%s printed this, which does not match %s:\n%s", command, want, out)
		}
		t.Logf("$ %s\n%s", command, out)
		return nil
	}))
}

// awaitRest waits until the operator has reacted to its own writes, as it has before a reader gets to the next step.
// A change that came sooner could share a run with those, and history names only a run's last cause.
func (p *playground) awaitRest(ctx context.Context, t *testing.T) {
	t.Helper()
	p.repeatUntil(ctx, t, `kubectl wait app --all --for='jsonpath={.status.observedGeneration}'`, regexp.MustCompile("condition met"))
	var last *pb.Totals
	must(t, testenv.Eventually(ctx, func(context.Context) error {
		out, _ := p.run(ctx, t, "reconq describe app -o json")
		var described pb.GetQueueResponse
		must(t, protojson.Unmarshal([]byte(out), &described))
		q, before := described.GetQueue(), last
		last = q.GetTotals()
		lags := slices.ContainsFunc(q.GetDeclaredWatches(), func(w *pb.DeclaredWatch) bool { return w.GetLag().AsDuration() > 0 })
		if lags || q.GetResyncing() || proto.Size(q.GetKeys()) > 0 || !proto.Equal(before, last) {
			return fmt.Errorf("the queue is not at rest: %v", q)
		}
		return nil
	}))
}
