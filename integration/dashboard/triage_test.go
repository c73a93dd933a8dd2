package dashboard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestTroubledQueuesComeFirstWithTheirReasons(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("a-calm")+rig.Manifest("b-held", "groups: {}")+rig.Manifest("c-failing", "retry: {initialDelay: 1h, maxDelay: 1h}")+
		rig.Manifest("d-behind")+rig.Manifest("e-alone"))
	calm, held, failing := rig.NewQueue(t, "a-calm", b), rig.NewQueue(t, "b-held", b), rig.NewQueue(t, "c-failing", b)
	behind, alone := rig.NewQueue(t, "d-behind", b), rig.NewQueue(t, "e-alone", b)
	calm.EnqueueEvents(client.Event{Key: "later", Delay: time.Hour})
	_, err := held.Operator.HoldGroup(rig.Context(t), &pb.HoldGroupRequest{Queue: held.Name, Group: "shop"})
	rig.Must(t, err)
	failing.Work(rig.Fail, client.Concurrency(64))
	failing.Enqueue(numbered("key-", 300)...)
	failing.WaitCounts(rig.Counts{Waiting: 300})
	hold, release := rig.Hold()
	defer release()
	behind.Work(hold)
	behind.Enqueue(numbered("first-", 10)...)
	alone.Enqueue("a", "b")

	p := open(t, b, "")
	p.see(".queue:has([href$=d-behind]) .legend.ready", "^6 ready$")
	behind.Enqueue(numbered("second-", 10)...)
	p.see(".queue h2", `^c-failing troubled\|d-behind troubled\|e-alone troubled\|b-held troubled\|a-calm active$`)
	p.see(".queue .concern", `^300 keys are failing\.\|A growing backlog of 16 ready keys: the oldest has waited \S+\|`+
		`There is no worker for 2 ready keys\.\|1 group is held\.$`)
	p.see(".queue .badge.active", "^active$")

	release()
	p.see(".queue h2", `\|a-calm active\|d-behind active$`)
}

// cliGroups returns the groups of `reconq failures`, as a pattern for those of the page.
func cliGroups(t *testing.T, b *rig.Broker, queue string) string {
	t.Helper()
	program, err := testenv.Reconq(t.Context())
	rig.Must(t, err)
	out, err := exec.CommandContext(rig.Context(t), program, "failures", queue, "--limit=0", "-o", "json", "--server", b.Addr).Output()
	rig.Must(t, err)
	var printed struct {
		Groups []struct{ Error, KeyCount, ParkedCount, FailureCount string }
	}
	rig.Must(t, json.Unmarshal(out, &printed))
	var groups []string
	for _, g := range printed.Groups {
		groups = append(groups, fmt.Sprintf("%s %s keys?, of which %s parked, with %s failures? Retry all", regexp.QuoteMeta(g.Error), g.KeyCount, g.ParkedCount, g.FailureCount))
	}
	return "^" + strings.Join(groups, `\|`) + "$"
}

func TestFailuresAreGroupedAsByTheCLIAndRetriedTogether(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs"))
	q := rig.NewQueue(t, "jobs", b)
	errorOf := map[string]string{
		"web": "web server down", "db": "web server down", "api": "api server down",
		"shop/cart": `Secret "cart" not found in shop`, "blog/feed": `Secret "feed" not found in blog`, "blog/fee": `Secret "feed" not found in blog`,
		"n/a1": "get n/a1: 503", "n/b2": "get n/b2: 504", "é/ü": "éü and ü are é/ü", "é/ö": "éü and ö are é/ö",
		"t/a": "timed out after 1m30.5s", "t/b": "timed  out\nafter\u00a0250µs", "t/c": "timed out after 3months",
		"u/a": "uid 123e4567-e89b-12d3-a456-426614174000 at 0xC000", "u/b": "uid ABCDEFAB-e89b-12d3-a456-426614174fff at 0xff",
		"h/x": "digest deadbeefdeadbeef", "h/y": "digest cafebabecafe", "h/z": "digest decade",
		"o/v1.2": "image v1.2.3 of v1.2", "o/v7": "image v7.0 of v7", "z/rare": "the quota is used up",
	}
	// These take more than one call to list, and to retry.
	for i, key := range numbered("bulk/", 520) {
		errorOf[key] = fmt.Sprintf("dial tcp 10.0.0.%d:443: connection refused", i%200)
	}
	parkAll(q, errorOf)

	p := open(t, b, "#/queues/jobs")
	p.click("#keys button", "Show more errors")
	p.see(".failure", cliGroups(t, b, "jobs"))
	p.see(".failure", `^dial tcp \*:443: connection refused 520 keys.*\|the quota is used up 1 key,`)
	p.see(".more", "^515 more")
	p.click(".more button", "Show more keys")
	p.see(".more", "^465 more")

	p.click(".failure button", "Retry all")
	p.see("#notice", `^Retried 520 keys\.`)
	q.WaitCounts(rig.Counts{Ready: 520, Parked: 21})

	p.press("/SECRET")
	p.see("#keys a.row", `^blog/fee\|blog/feed\|shop/cart$`)
	p.click("#keys button", "Retry all matches")
	p.see("#notice", `^Retried 3 keys\.`)
	q.WaitCounts(rig.Counts{Ready: 523, Parked: 18})
}

func TestOneSearchFindsAKeyInAnyQueueAndState(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs")+rig.Manifest("sites"))
	jobs, sites := rig.NewQueue(t, "jobs", b), rig.NewQueue(t, "sites", b)
	w := sites.Work(rig.Ack)
	sites.Enqueue("shop/done")
	sites.WaitEnd("shop/done", 1)
	sites.WaitEmpty()
	w.Stop()
	park(jobs, "blog/feed", errors.New("the cart is gone"))
	jobs.Enqueue("a/cartridge", "other")
	sites.EnqueueEvents(client.Event{Key: "shop/cart", Delay: time.Hour})

	p := open(t, b, "")
	p.see("h1", "^Queues$")
	p.press("/cart")
	p.see("#matches tbody tr", `^shop/cart sites waiting \(delay\)\|a/cartridge jobs ready\|blog/feed jobs parked the cart is gone$`)
	p.press(kb.Enter + kb.Enter)
	p.see("#answer", "was enqueued with a delay")
	p.press("u")
	p.until("[location.hash, document.activeElement.textContent]", `^#/\?search=cart,shop/cart$`)

	p.until(`location.hash = '#/?search=shop/done'`, "")
	p.see("#matches tbody tr", `^shop/done sites absent$`)

	p.until(`location.hash = '#/queues/jobs?show=parked'`, "")
	p.see("#keys a.row", "^blog/feed$")
	p.press("/other")
	p.see("#keys a.row", "^other$")
}

func TestAListIsCurrentOrShowsItsAge(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs")+rig.Manifest("large"))
	q, large := rig.NewQueue(t, "jobs", b), rig.NewQueue(t, "large", b)
	keys, errorOf := numbered("key-", 60), map[string]string{}
	for _, key := range keys {
		errorOf[key] = "no"
	}
	parkAll(q, errorOf)
	p := open(t, b, "#/queues/jobs?show=parked")
	p.click("#keys button", "Look further")
	p.see("#keys .summary", "^60 parked keys$")
	p.see("#freshness", "^live$")
	_, err := q.Operator.RetryKeys(rig.Context(t), &pb.RetryKeysRequest{Queue: q.Name, Keys: keys})
	rig.Must(t, err)
	// The list changes in the same poll as the count.
	p.see(".tabs", "(?i)parked 0")
	p.until(`document.querySelectorAll('#keys a.row').length`, "^0$")

	large.Enqueue(numbered("key-", 10_000)...)
	p.until(`location.hash = '#/queues/large?search=needle'`, "")
	p.see("#freshness", `^keys \d+s old$`)
	p.see("#keys .age", `^Read \d+s ago$`)
	large.Enqueue("a-needle")
	p.click("#keys button", "Read again")
	p.see("#keys a.row", "^a-needle$")
}

func TestGroupsAreHeldAndReleasedAndARunIsCancelled(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs", "groups: {}", "retry: {initialDelay: 1h, maxDelay: 1h}"))
	q := rig.NewQueue(t, "jobs", b)
	finish := make(chan struct{})
	q.Work(func(ctx context.Context, _ client.Delivery) (client.Result, error) {
		select {
		case <-finish:
			return client.Result{}, nil
		case <-ctx.Done():
			return client.Result{}, context.Cause(ctx)
		}
	})

	p := open(t, b, "#/queues/jobs?show=leased")
	p.click("#groups button", "Hold a group")
	p.press("shop" + kb.Enter)
	p.see("#groups tbody", `^shop held 0 0 0 a hold \(until released\) Release$`)
	q.Enqueue("shop/cart", "blog/feed")
	p.click("#groups tbody button", "Hold")
	p.see("#question", "the group “blog”")
	p.until(`document.querySelector('dialog select').value = 'for 10 minutes'`, "")
	p.click("dialog input", "")
	p.press("<b>moving" + kb.Enter)
	p.see("#groups tbody tr", `^blog held 1 0 1 a hold \(ends in \w+\) <b>moving Release\|shop held 1 1 0`)

	// The run that was asked about ends while the question stands, and the next one is left alone.
	p.click("#groups button", "Release")
	p.see("#notice", "Released the group “blog”, which was held")
	p.click("#keys button", "Cancel run")
	p.see("#question", "^Cancel this key's run")
	q.Enqueue("blog/feed")
	finish <- struct{}{}
	q.WaitStart("blog/feed", 2)
	p.click("dialog button", "Cancel run")
	p.see("#notice", "That run of blog/feed has ended")

	p.until(`location.hash = '#/queues/jobs/keys/shop/cart'`, "")
	p.see("#answer", "is not running because its group “shop” is held")
	p.click("dd button", "Release")
	p.see("#history li .badge", "^running$")
	p.click("main button", "Cancel run")
	p.click("dialog button", "Cancel run")
	q.WaitFailures("shop/cart", 1)
	p.see("#history li", "failed .*cancelled")
	wantActions(t, b, "CancelRuns", 1)
}

func TestSkippedRunsAreToldOnlyWhileTheyCanMatter(t *testing.T) {
	t.Parallel()
	p := open(t, serve(t, rig.Manifest("jobs")), "")
	// The panels are drawn from given answers, since a real skip takes minutes to grow old.
	warns := func(panel string, skippedAt int) string {
		return fmt.Sprintf(`Promise.all([import('./_page/busy.js'), import('./_page/timeline.js')]).then(([{busyPanel}, {timeline}]) => {
			const at = (seconds) => new Date(seconds * 1000).toISOString();
			const answer = {readTime: at(1000), history: {maxSize: '1', skippedRuns: '12', skipTime: at(%d)}};
			const runs = [990, 100].map((seconds) => ({token: String(seconds), startTime: at(seconds), reason: 'RUN_REASON_RETRY', result: 'RUN_RESULT_ACK'}));
			return JSON.stringify(%s).includes('has left out 12 runs');
		})`, skippedAt, panel)
	}
	const busy = `busyPanel({route: {queue: 'jobs'}}, {...answer, keys: []})`
	p.until(warns(busy, 641), "^true$")
	p.until(warns(busy, 639), "^false$")
	p.until(warns(`timeline({...answer, runs})`, 101), "^true$")
	p.until(warns(`timeline({...answer, runs})`, 99), "^false$")
	p.until(warns(`timeline({...answer, runs: []})`, 1), "^true$")
}
