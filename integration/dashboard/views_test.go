package dashboard_test

import (
	"errors"
	"fmt"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestAnOperatorFindsAKeyAndActsOnIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("jobs", "retry: {initialDelay: 1h, maxDelay: 1h}") +
		rig.Manifest("late", "for: {apiVersion: absent.example.com/v1, kind: Gadget}"))
	q := r.Queue("jobs", b)
	park(q, "shop/cart", errors.New("the quota is used up"))
	failing := q.Work(rig.Fail)
	q.Enqueue("blog/feed")
	q.WaitFailures("blog/feed", 1)
	failing.Stop()
	for i := range 60 {
		q.Enqueue(fmt.Sprint("bulk/", i))
	}

	p := open(t, b, "")
	p.see(".queue", `^jobs troubled .*no worker.* 60 ready 1 waiting 1 parked .*\|late pending .*Gadget`)
	p.click("a.row", "late")
	p.see("#watches tbody", `for absent.example.com/v1 Gadget pending \(NotServed\)`)
	p.press("u")
	p.see("h1", "^Queues$")
	p.until("document.activeElement.textContent", "^late$")
	p.press("k" + kb.Enter)
	p.see("#keys tbody tr", `\|blog/feed waiting \(backoff\) 1 due in \d+m `)
	p.see("#keys tbody tr", `the quota is used up 1 key, of which 1 parked[^|]*\|shop/cart parked 1 forgotten in`)

	p.click(".tabs a", "ready")
	p.see("#keys .summary", "^50 ready keys so far")
	p.click("button", "Look further")
	p.see("#keys .summary", "^60 ready keys$")
	p.click(".tabs a", "failing")

	// What is typed, the focus and the caret outlast a poll that changes the page.
	p.press("/QUOA" + kb.ArrowLeft)
	p.see("#keys .empty", "No key matches")
	q.Enqueue("bulk/60")
	p.see(".tabs", "(?i)ready 61")
	p.press("T")
	p.until("location.hash", `^#/queues/jobs\?search=QUOTA$`)
	p.see("#keys a.row", "^shop/cart$")
	p.reload()
	p.see("#keys a.row", "^shop/cart$")

	p.click("button", "Pause")
	q.WaitInfo("paused", func(info *pb.Queue) bool { return info.GetStatus().GetState() == pb.QueueState_QUEUE_STATE_PAUSED })
	p.see(".heading .badge", "^paused$")
	p.click("#keys a.row", "shop/cart")
	p.see("#answer", "is parked after 1 failure, and will not run until")
	p.see("dl", "Last error the quota is used up")
	p.click("button", "Retry")
	p.see("#answer", "has been ready for .*, but is not running because the queue is paused")

	p.click("main button", "Drop")
	p.see("dialog[open]", "from jobs. shop/cart")
	p.press(kb.Enter)
	p.see("dialog[open]", "^$")
	p.click("main button", "Drop")
	p.click("dialog button", "Drop key")
	p.see("#answer", "is not in jobs")
	q.WaitState("shop/cart", pb.KeyState_KEY_STATE_ABSENT)
	wantActions(t, b, "DropKeys", 1)

	hold, release := rig.Hold()
	defer release()
	w := q.Work(hold)
	p.press("u")
	p.click("button", "Resume")
	q.WaitCounts(rig.Counts{Ready: 57, Leased: 4, Waiting: 1})
	p.see("#workers tbody", w.Name+` .* 4 of 4 4 `)
}

func TestHostileKeysAndErrorsStayText(t *testing.T) {
	t.Parallel()
	const key = `<img src=x onerror=alert(1)>/../%zz?a="b"#'&amp;`
	b := serve(t, rig.Manifest("jobs"))
	q := rig.NewQueue(t, "jobs", b)
	park(q, key, errors.New("<script>alert(2)</script>\x1b[2J\u202eevil"))
	shownKey, shownError := "^"+regexp.QuoteMeta(key)+"$", regexp.QuoteMeta(`<script>alert(2)</script>\u{1b}[2J\u{202e}evil`)

	p := open(t, b, "#/queues/jobs")
	p.see("#keys a.row", shownKey)
	p.see(".error", shownError)
	p.click("a.row", "<img")
	p.see("h1", shownKey)
	p.see("dd .error", shownError)
	p.click("main button", "Drop")
	p.see("dialog pre", shownKey)
	p.click("dialog button", "Drop key")
	p.see("#notice", regexp.QuoteMeta("Dropped "+key))
	q.WaitEmpty()
	p.see("#history .error", shownError)
	p.until(`document.querySelectorAll('body img, body script').length`, "^0$")

	const (
		persian = "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645"
		emoji   = "\U0001f469\U0001f3fd\u200d\U0001f4bb \u2764\ufe0f\u200d\U0001f525 \U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
	)
	park(q, persian+"/"+emoji, errors.New("\x1b[1;31mred\x1b[0m "+persian+"\u200f "+emoji+" \u2067ad\u200dmin"))
	p.press("u")
	p.see("#keys a.row", "^"+persian+"/"+emoji+"$")
	p.see(".failure .error", "^red "+persian+"\u200f "+emoji+regexp.QuoteMeta(` \u{2067}ad\u{200d}min`)+"$")
}

func TestABannerSaysWhenRedisIsAway(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	link := r.Proxy(r.Redis.Addr)
	p := open(t, r.StartBroker(rig.Manifest("jobs"), "--redis", "redis://"+link.Addr), "")
	p.see("a.row", "jobs")
	link.Cut()
	p.see("#banner", `(?i)(redis|store).* What you see is \d+s old`)
}

func TestChartsFollowTheBrokerAndSayWhenItIsAway(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs"))
	q := rig.NewQueue(t, "jobs", b)
	p := open(t, b, "")
	p.see("#freshness", "live")
	q.Enqueue("a", "b", "c")
	const samples = `import('./_page/samples.js').then(({samplesOf}) => samplesOf('jobs'))`
	p.until(samples+`.then((all) => all.some((s) => s.events > 0))`, "true")
	p.see(".legend.wait", "^[1-9]")
	p.until(`document.querySelector('path.ready').getAttribute('d')`, `^M\S+ 100\.0.*L600\.0 40\.0$`)

	b.Kill()
	p.see("#banner", `The broker does not answer\. What you see is \d+s old`)
	p.see("#freshness", "stale")
	p.see("a.row", "jobs")
	b.Start()
	p.see("#banner", "^$")
	p.see(".legend.ready", "^0 ready")

	// A store can also lose its totals between two polls that both succeed.
	p.until(`import('./_page/samples.js').then(({record, samplesOf}) => {
		[100, 110, 4, 10].forEach((events, i) => record([{name: 'reset', totals: {events, acks: 0, nacks: 0, expiries: 0}}], i * 2000));
		return samplesOf('reset').map((s) => s.events ?? 'gap');
	})`, "^gap,5,gap,3$")
}
