package cli

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/viewfold/viewfold/views/versions"
)

const meterLineInterval = 2 * time.Second

// A meter shows a build's progress: as a bar on a terminal, and else as log lines.
type meter struct {
	bar *progressbar.ProgressBar
	// first is the first progress seen, at began. A resumed build does not start at zero.
	first       versions.Progress
	began, last time.Time
}

func newMeter() *meter {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return &meter{}
	}
	return &meter{bar: progressbar.NewOptions64(1, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(30),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("events"))}
}

func (m *meter) show(p versions.Progress) {
	stage := "catching up"
	if p.Loading && p.Read < p.Total {
		stage = "replaying"
	} else if p.Loading {
		stage = "building views"
	}
	if m.bar != nil {
		m.bar.Describe(stage)
		m.bar.ChangeMax64(p.Total + 1) // a full bar draws no more
		_ = m.bar.Set64(p.Read)
		fmt.Fprint(os.Stderr, "\r") // so that a log line takes the place of the bar
		return
	}
	if m.began.IsZero() {
		m.first, m.began = p, time.Now()
	}
	if time.Since(m.last) < meterLineInterval {
		return
	}
	m.last = time.Now()
	details := []any{"read", p.Read, "of", p.Total}
	if rate := float64(p.Read-m.first.Read) / time.Since(m.began).Seconds(); rate >= 1 {
		details = append(details, "per_second", int64(rate), "left", time.Duration(float64(p.Total-p.Read)/rate)*time.Second)
	}
	slog.Info(stage, details...)
}

func (m *meter) clear() {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}
