// Package dashboard_test uses the dashboard of real brokers in headless Chromium.
package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

func TestMain(m *testing.M) { rig.Main(m) }

// tab is a page in a browser of its own. An exception, or a breach of the page's
// content policy, fails the test.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func open(t *testing.T, b *rig.Broker, route string) *tab {
	t.Helper()
	return openAt(t, "http://"+b.HTTPAddr+"/", route)
}

func openAt(t *testing.T, base, route string) *tab {
	t.Helper()
	program, err := testenv.FindTool("chromium")
	if err != nil {
		t.Fatal("there is no Chromium: run `make test-tools`")
	}
	ctx, cancel := chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.StartTimeout(rig.Patience),
		chromedp.Flag("disable-component-update", true),
		// The sandbox needs rights that an unpacked browser may lack, and only our own page is opened.
		chromedp.NoSandbox,
	))
	var reading sync.WaitGroup
	t.Cleanup(func() { cancel(); reading.Wait() })
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if !strings.HasPrefix(m.Text, "Failed to load resource") && (m.Type == chromedp.ConsoleException || m.Type == "error") {
				t.Errorf("the browser reports: %s", m.Text)
			}
		}
	})
	p := &tab{t, ctx, base}
	p.do(chromedp.Navigate(p.base + route))
	return p
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, rig.Patience)
	defer cancel()
	rig.Must(p.t, chromedp.Do(ctx, steps...))
}

// eventually repeats a check on the tab until it passes.
func (p *tab) eventually(check func(context.Context) error) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, rig.Patience)
	defer cancel()
	rig.Must(p.t, testenv.Eventually(ctx, check))
}

// until waits for an expression's value, as a string, to match a pattern.
func (p *tab) until(expression, pattern string) {
	p.t.Helper()
	want := regexp.MustCompile(pattern)
	p.eventually(func(ctx context.Context) error {
		got, err := chromedp.Run(ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
		if err == nil && !want.MatchString(got) {
			err = fmt.Errorf("%s is %q, want %s", expression, got, pattern)
		}
		return err
	})
}

// see waits for the text of the selected elements, joined by "|", to match a pattern.
func (p *tab) see(selector, pattern string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].map((e) => e.innerText.replace(/\s+/g, ' ').trim()).join('|')`, selector), pattern)
}

// point is a place in the window.
type point struct{ X, Y float64 }

// aim waits for the selected element that starts with a text, and returns where it is. The page's
// `clicked` becomes true once the element gets a click.
func (p *tab) aim(selector, text string) (at point) {
	p.t.Helper()
	p.eventually(func(ctx context.Context) (err error) {
		// In the middle of the window, neither the header nor a notice covers it.
		at, err = chromedp.Run(ctx, chromedp.Evaluate[point](fmt.Sprintf(`{
			const element = [...document.querySelectorAll(%q)].find((e) => e.textContent.startsWith(%q) && e.checkVisibility());
			element.scrollIntoView({block: 'center'});
			window.clicked = false;
			element.addEventListener('click', () => { window.clicked = true; }, {once: true});
			const box = element.getClientRects()[0];
			({X: box.x + box.width / 2, Y: box.y + box.height / 2});
		}`, selector, text)))
		if err != nil {
			return fmt.Errorf("no %s starts with %q: %w", selector, text, err)
		}
		return nil
	})
	return at
}

// click clicks the selected element that starts with a text. The page ignores a click on a
// button that has only just moved, so it is repeated until the element has it.
func (p *tab) click(selector, text string) {
	p.t.Helper()
	p.eventually(func(ctx context.Context) error {
		at := p.aim(selector, text)
		p.do(chromedp.MouseClickXY(at.X, at.Y))
		clicked, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("window.clicked"))
		if err == nil && !clicked {
			err = fmt.Errorf("the %s that starts with %q takes no click", selector, text)
		}
		return err
	})
}

// reload loads the page again. The browser learns of a new address later than the page
// does, and until then it would load the old one.
func (p *tab) reload() {
	p.t.Helper()
	p.eventually(func(ctx context.Context) error {
		shown, err := chromedp.Run(ctx, chromedp.Location())
		if err != nil {
			return err
		}
		history, err := chromedp.Run(ctx, chromedp.NavigationEntries())
		if err != nil {
			return err
		}
		if known := history.Entries[history.CurrentIndex].URL; known != shown {
			return fmt.Errorf("the browser is at %s, and the page at %s", known, shown)
		}
		return nil
	})
	p.do(chromedp.Reload())
}

// press types as a keyboard does. chromedp.KeyEvent would type a character even after
// the page has taken its key for a shortcut.
func (p *tab) press(keys string) {
	p.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *event)
			rig.Must(p.t, err)
		}
	}
}

// park leaves a key parked with an error.
func park(q *rig.Queue, key string, err error) {
	w := q.Work(func(context.Context, client.Delivery) (client.Result, error) {
		return client.Result{}, client.Terminal(err)
	})
	q.Enqueue(key)
	q.WaitFailures(key, 1)
	w.Stop()
}

// parkAll leaves keys parked, each with its error.
func parkAll(q *rig.Queue, errorOf map[string]string) {
	want := rig.CountsOf(q.Info())
	want.Parked += uint64(len(errorOf))
	w := q.Work(func(_ context.Context, d client.Delivery) (client.Result, error) {
		return client.Result{}, client.Terminal(errors.New(errorOf[d.Key]))
	}, client.Concurrency(64))
	q.Enqueue(slices.Sorted(maps.Keys(errorOf))...)
	q.WaitCounts(want)
	w.Stop()
}

// numbered returns n keys that start with a stem.
func numbered(stem string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint(stem, i)
	}
	return keys
}

// serve starts a broker that keeps its queues in memory.
func serve(t *testing.T, manifests string) *rig.Broker {
	t.Helper()
	b := rig.NewBroker(t, manifests)
	b.Start()
	return b
}

// behindProxy returns the address of a proxy to a broker's dashboard. The proxy leaves each
// request to handle, which can pass it on.
func behindProxy(t *testing.T, b *rig.Broker, handle func(w http.ResponseWriter, r *http.Request, broker http.Handler)) string {
	broker := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.HTTPAddr})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, broker) }))
	t.Cleanup(proxy.Close)
	return proxy.URL + "/"
}

// wantActions checks how often the broker has logged an operator's action, once it has logged one.
func wantActions(t *testing.T, b *rig.Broker, action string, want int) {
	t.Helper()
	pattern := regexp.MustCompile("action=" + action)
	_, err := b.WaitForLog(rig.Context(t), pattern)
	rig.Must(t, err)
	rig.Equal(t, "the calls of "+action, len(b.Log.Find(pattern)), want)
}
