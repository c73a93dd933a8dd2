// Package dashboard_test uses the dashboard of real brokers in headless Chromium.
package dashboard_test

import (
	"context"
	"fmt"
	"regexp"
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
	program, err := testenv.FindTool("chromium")
	if err != nil {
		t.Fatal("there is no Chromium: run integration/scripts/chromium.sh")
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
	p := &tab{t, ctx, "http://" + b.HTTPAddr + "/"}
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

// click waits for the selected element that starts with a text, and clicks it with the mouse.
func (p *tab) click(selector, text string) {
	p.t.Helper()
	element := fmt.Sprintf(`[...document.querySelectorAll(%q)].find((e) => e.textContent.startsWith(%q))`, selector, text)
	// In the middle of the window, neither the header nor a notice covers it.
	p.until("("+element+".scrollIntoView({block: 'center'}), "+element+".checkVisibility())", "true")
	p.do(chromedp.Click(chromedp.JSPath(element)))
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
