package dashboard_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save a picture of each view on each screen")

type screen struct {
	name          string
	width, height int64
	scheme        string
}

var screens = []screen{
	{"desktop-light", 1360, 900, "light"}, {"desktop-dark", 1360, 900, "dark"},
	{"phone-light", 360, 640, "light"}, {"phone-dark", 360, 640, "dark"},
}

// lowContrast lists the texts whose colour is too close to that behind them, by the measure of WCAG 2 for large text.
const lowContrast = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
	const luminance = (colours) => {
		for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
	return [...document.querySelectorAll('body *')].filter((e) => e.checkVisibility() && e.firstChild instanceof Text).filter((e) => {
		const ratio = luminance(behind(e)) / luminance([getComputedStyle(e).color]);
		return Math.max(ratio, 1 / ratio) < 3;
	}).map((e) => e.textContent);
})()`

// onEachScreen checks that the view fits the width and can be read, and that the selected elements are in view without scrolling.
func (p *tab) onEachScreen(view, inView string) {
	p.t.Helper()
	for _, s := range screens {
		p.do(chromedp.EmulateViewport(s.width, s.height))
		_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: s.scheme}},
		})
		rig.Must(p.t, err)
		p.until("scrollTo(0, 0), [innerWidth, document.documentElement.scrollWidth <= innerWidth]", fmt.Sprintf("^%d,true$", s.width))
		p.until(`parseInt(getComputedStyle(document.body).backgroundColor.slice('rgb('.length)) < 128 ? 'dark' : 'light'`, s.scheme)
		p.until(lowContrast, "^$")
		p.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].map((e) => {
			const {x, bottom, width} = e.getBoundingClientRect();
			return e.contains(document.elementFromPoint(x + width / 2, bottom - 2)) || e.textContent;
		})`, inView), "^true(,true)*$")
		if *screenshots != "" {
			picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
			rig.Must(p.t, errors.Join(err, os.WriteFile(filepath.Join(*screenshots, view+"-"+s.name+".png"), picture, 0o600)))
		}
	}
}

// stampsItsObject is a controller that changes its own object at each run, and so loops.
func stampsItsObject(objects *rig.Objects) client.Handler {
	var runs atomic.Int64
	return func(ctx context.Context, d client.Delivery) (client.Result, error) {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"checked": "%d"}}}`, runs.Add(1))
		written, err := objects.API.Patch(ctx, d.Name(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "site-controller"})
		if err == nil {
			client.ReportWrite(ctx, "widgets.test.reconq.dev", written.GetResourceVersion())
		}
		return client.Result{}, err
	}
}

func TestALoopIsTracedOnEveryScreen(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	b := r.StartBroker(rig.Manifest("backups") +
		rig.Manifest("websites", "for: "+widgets.Source("{events: [Create, Update]}"), "minInterval: 300ms", "groups: {}", "retry: {initialDelay: 1h, maxDelay: 1h}"))
	q := r.Queue("websites", b)
	stamp := stampsItsObject(widgets)
	q.Work(func(ctx context.Context, d client.Delivery) (client.Result, error) {
		switch d.Name() {
		case "front":
			return stamp(ctx, d)
		case "clock":
			return client.Result{RequeueAfter: time.Second}, nil
		case "archive":
			return client.Result{}, client.Terminal(errors.New(`spec.domain "archive..example.com" is not a DNS name`))
		}
		return client.Result{}, fmt.Errorf("create Deployment %s: exceeded quota: requested cpu=2, limited cpu=16", d.Name())
	})
	_, err := q.Operator.HoldGroup(rig.Context(t), &pb.HoldGroupRequest{Queue: q.Name, Group: "billing", Reason: "The database is being moved."})
	rig.Must(t, err)
	q.Enqueue("blog/archive", "docs/clock", "billing/portal", "shop/cart", "shop/checkout", "shop/search")
	// The API server records no writers for an object that was created empty.
	_, err = widgets.API.Create(rig.Context(t), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": rig.Widget.APIVersion, "kind": "Widget", "metadata": map[string]any{"name": "front"}, "spec": map[string]any{"account": "shop"},
	}}, metav1.CreateOptions{})
	rig.Must(t, err)
	key := widgets.Key("front")

	p := open(t, b, "")
	p.see(".queue .concern", `^4 keys are failing \(1 parked\)\.\|1 key is in a loop\.\|1 group is held\.$`)
	if *screenshots != "" {
		p.until(`import('./_page/samples.js').then(({samplesOf}) => samplesOf('websites').length > 12)`, "true") // The charts fill.
	}
	p.onEachScreen("overview", "#search, .queue .concern")
	p.click("a.row", "websites")
	p.see("#busy tbody tr", `^`+key+` loop \d+ .* Its own writes wake it: .*"site-controller".*\|docs/clock timer \d+ .* It requeues itself`)
	p.onEachScreen("queue", ".heading button, main > .concern")
	p.click("#groups button", "Hold a group")
	p.onEachScreen("hold", "dialog button, dialog input")
	p.click("dialog button", "Cancel")
	p.click("#busy a.row", key)
	p.see("#loop", "^It loops. Its own writes wake it")
	p.see("#history li", `ago \S+Z succeeded Update of `+key+` .* Writer: site-controller \(this key's own write\) · changed metadata.annotations.* waited \w+ · ran \w+`)
	p.onEachScreen("key", "#answer, #loop")
	// On the last screen, a phone, the changed path moves to a line of its own and is not cut in two.
	p.until(`document.querySelector('#history .key').getClientRects().length`, "^1$")
	p.until(`location.hash = '#/?search=quota'`, "")
	p.see("#matches a.row", `^shop/cart\|shop/checkout\|shop/search$`)
	p.onEachScreen("search", "#matches a.row")
}

func TestALikelyLoopIsNotCalledCertain(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs"))
	proxy := behindProxy(t, b, func(w http.ResponseWriter, r *http.Request, broker http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/GetKeyHistory") {
			broker.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"runs": [], "history": {"maxSize": "1"},
			"activity": {"recentRuns": "9", "looping": true, "pattern": "RUN_PATTERN_LIKELY_OWN_WRITES", "message": "Why."}}`)
	})
	openAt(t, proxy, "#/queues/jobs/keys/a").see("#loop", `^It probably loops\. Why\.$`)
}

func TestALongKeyLeavesTheAnswerAndTheButtonsInView(t *testing.T) {
	t.Parallel()
	b := serve(t, rig.Manifest("jobs"))
	key := "start/" + strings.Repeat("W", 990) + "/end"
	park(rig.NewQueue(t, "jobs", b), key, errors.New(strings.Repeat("error ", 340)))
	p := open(t, b, "#/queues/jobs/keys/"+key)
	p.see("h1", "^start/W+…W+/end$")
	p.see("dd .key", "^"+key+"$")
	p.click("button", "Retry")
	p.see("#notice", "^Retried start/W+…W+/end")
	p.see("#answer", "has been ready")
	p.onEachScreen("long-key", "#answer, .heading button")
	p.click("button", "Drop")
	p.onEachScreen("long-key-drop", "dialog button")
	p.click("dialog button", "Cancel")
	p.press("u")
	p.see("#keys a.row", "^start/W+…W+/end$")
	p.onEachScreen("long-key-list", ".heading button")
}
