//go:build interop

package monitor_test

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/views"
)

var pictures = flag.String("pictures", "", "folder in which to save screenshots of the status page")

// A browser is a tab of Chromium. The test fails if the page's policy is broken, or its script throws.
type browser struct {
	context.Context
	t *testing.T
}

func open(t *testing.T, url string) browser {
	t.Helper()
	// Chromium's sandbox does not start for root, which is the user in most containers.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := browser{ctx, t}
	b.do(chromedp.EmulateViewport(1140, 600), chromedp.Navigate(url))
	b.await(`(window.faults = [], addEventListener("error", e => faults.push(e.message)),
		new ReportingObserver(all => faults.push(...all.map(r => r.body.blockedURL)), {types: ["csp-violation"], buffered: true}).observe(), true)`)
	t.Cleanup(func() {
		faults, err := chromedp.Run(b, chromedp.Evaluate[[]string](`faults`))
		assert.NoError(t, err)
		assert.Empty(t, faults)
	})
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b, steps...))
}

func (b browser) await(condition string) {
	b.t.Helper()
	eventually(b.t, func(c *assert.CollectT) {
		holds, err := chromedp.Run(b, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		assert.NoError(c, err)
		assert.True(c, holds, condition)
	})
}

func (b browser) picture(name string) {
	b.t.Helper()
	if *pictures != "" {
		png, err := chromedp.Run(b, chromedp.FullScreenshot(100))
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*pictures, name), png, 0o600))
	}
}

func TestABrowserFollowsTheTrafficUntilTheWorkerGoes(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	s.work(t)
	inBackground(t, func(ctx context.Context) error { return s.traffic.Stream(ctx, s.env.Kafka, 200) })
	b := open(t, s.URL)

	b.await(`parseInt(document.querySelector(".figures dd").textContent) > 0`)
	b.await(`document.querySelector(".rate .line").getTotalLength() > 0`)
	b.await(`[...document.querySelectorAll(".box text")].every(text => text.getComputedTextLength() < 236)`)
	if *pictures != "" {
		b.await(`document.querySelector(".rate .line").getBBox().width > 880`)
	}
	b.picture("status.png")

	s.Close()
	b.await(`document.getElementById("lost").checkVisibility()`)
}

func TestABrowserShowsNewErrorsAsTextAndKeepsWhatWasOpened(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	b := open(t, s.URL)
	b.do(chromedp.Click(".partitions summary"))

	s.sendBad(t, 3)
	require.Error(t, s.catchUp(t))
	b.await(`document.querySelector(".problem")?.textContent.includes("` + markup + `")`)
	b.await(`document.title.includes("Needs attention") && document.querySelector(".box.stopped")`)
	b.await(`document.querySelector(".partitions").open && !document.querySelector(".card img")`)
	b.picture("stopped.png")

	s.shop.OnError = views.Park
	require.NoError(t, s.catchUp(t))
	b.await(`document.querySelector(".cause")?.textContent.includes("` + markup + `")`)
	b.await(`!document.querySelector(".card img, .problem")`)
	b.picture("parked.png")

	b.do(chromedp.EmulateViewport(390, 700))
	b.await(`document.documentElement.scrollWidth <= 390`)
	b.picture("phone.png")
}
