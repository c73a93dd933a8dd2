package dashboard_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestNoActionLandsOnWhatMovedUnderThePointer(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs"))
	q := rig.NewQueue(t, "jobs", b)
	parkAll(q, map[string]string{"a": "no", "b": "no", "c": "no"})
	q.Enqueue("ready")
	p := open(t, b, "#/queues/jobs?show=parked")

	// The second half of a double click comes once Resume is there.
	p.click("button", "Pause")
	at := p.aim("button", "Resume")
	p.do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(2)))
	p.until("window.clicked", "^false$")
	q.WaitInfo("paused", func(info *pb.Queue) bool { return info.GetStatus().GetState() == pb.QueueState_QUEUE_STATE_PAUSED })

	// The page itself clicks, the moment that the row of b has taken the place of a's, so that a slow machine cannot be late.
	p.aim("#keys td button", "Retry")
	p.until(`new MutationObserver((_, observer) => {
		if (document.querySelector('#keys a.row').textContent !== 'b') return;
		observer.disconnect();
		const button = document.querySelector('#keys td button'), {x, y} = button.getBoundingClientRect();
		button.dispatchEvent(new MouseEvent('click', {bubbles: true, detail: 1, clientX: x + 9, clientY: y + 9}));
	}).observe(document.querySelector('#keys tbody'), {childList: true})`, "")
	_, err := q.Operator.DropKeys(rig.Context(t), &pb.DropKeysRequest{Queue: q.Name, Keys: []string{"a"}})
	rig.Must(t, err)
	p.see("#notice", "changed under the pointer .* nothing was done")

	p.click("#keys td button", "Retry")
	p.see("#notice", "^Retried b")
	wantActions(t, b, "RetryKeys", 1)
	wantActions(t, b, "(Pause|Resume)Queue", 1)
}

func TestEnterWaitsForTheSearchAndThePlaceIsKept(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs"))
	q := rig.NewQueue(t, "jobs", b)
	park(q, "failing", errors.New("no"))
	q.Enqueue(append(numbered("key-", 45), "needle")...)
	var stall sync.RWMutex
	p := openAt(t, behindProxy(t, b, func(w http.ResponseWriter, r *http.Request, broker http.Handler) {
		stall.RLock()
		defer stall.RUnlock()
		broker.ServeHTTP(w, r)
	}), "#/queues/jobs")
	p.see("#keys a.row", "^failing$")
	func() {
		stall.Lock()
		defer stall.Unlock()
		p.press("/needle" + kb.Enter + kb.Enter)
	}()
	p.see("h1", "^needle$")

	p.until(`location.hash = '#/queues/jobs?show=ready&search=key'`, "")
	for _, back := range []func(){
		func() { p.until("history.back()", "") },
		func() { p.click("header a", "jobs") },
		func() { p.press("u") },
	} {
		p.aim("#keys a.row", "key-30")
		p.until("window.scrolled = scrollY", `^\d{3}`)
		p.click("#keys a.row", "key-30")
		p.see("h1", "^key-30$")
		back()
		p.until("[location.hash, document.querySelector('#search')?.value, document.activeElement.textContent, scrollY - scrolled]",
			`^#/queues/jobs\?show=ready&search=key,key,key-30,0$`)
	}
}

func TestANoticeSaysOnlyWhatIsKnownAndStaysWithItsView(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs"))
	park(rig.NewQueue(t, "jobs", b), "cart", errors.New("no"))
	p := openAt(t, behindProxy(t, b, func(w http.ResponseWriter, r *http.Request, broker http.Handler) {
		switch path.Base(r.URL.Path) {
		case "PauseQueue":
			broker.ServeHTTP(httptest.NewRecorder(), r)
			http.Error(w, "upstream request timeout", http.StatusGatewayTimeout)
		case "RetryKeys":
			http.Error(w, "not allowed here", http.StatusForbidden)
		default:
			broker.ServeHTTP(w, r)
		}
	}), "#/queues/jobs")

	const unknown = `^The request to pause jobs got no clear answer, and may have taken effect\. Upstream request timeout\.`
	p.click("button", "Pause")
	p.see("#notice", unknown)
	p.see(".heading .badge", "^paused$")
	p.click("#keys a.row", "cart")
	p.see("h1", "^cart$")
	p.see("#notice", "^$")
	p.click("button", "Retry")
	p.see("#notice", `^Could not retry cart: not allowed here\.`)
	p.press("u")
	p.see("#notice", unknown)
}
