package monitor

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

//go:embed page.html
var pageText string

// Everything on the page goes through html/template as a plain string, so text from events stays text.
var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"count": count[int64], "rounded": count[float64], "seconds": seconds,
	"clock": func(t time.Time) string { return t.UTC().Format(time.DateTime + " UTC") },
}).Parse(pageText))

type page struct {
	*snapshot
	Cards []card
}

// A card shows all the consumers of one name.
type card struct {
	All []consumer
	// Main is the one that readers see, or else the one that is being built.
	Main    consumer
	Builds  []consumer
	Diagram *diagram
}

func pageHandler(snapshots func() *snapshot) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		var html bytes.Buffer
		if err := pageTemplate.Execute(&html, newPage(snapshots())); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = html.WriteTo(w) // The browser has gone.
	}
}

func newPage(s *snapshot) page {
	p := page{snapshot: s}
	for _, c := range s.consumers { // in order of name, then of version
		if len(p.Cards) == 0 || p.Cards[len(p.Cards)-1].Main.Name != c.Name {
			p.Cards = append(p.Cards, card{})
		}
		card := &p.Cards[len(p.Cards)-1]
		if card.All = append(card.All, c); card.Main.Role != versions.Live {
			card.Main = c
		}
		if c.Role == versions.Building {
			card.Builds = append(card.Builds, c)
		}
	}
	for i, card := range p.Cards {
		if card.Main.Definition != nil {
			p.Cards[i].Diagram = newDiagram(card.Main)
		}
	}
	return p
}

// A verdict is the state of everything in a few words. Its Level is a class of the style sheet.
type verdict struct{ Level, Text string }

func (p page) Verdict() verdict {
	some := func(holds func(consumer) bool) bool {
		return slices.ContainsFunc(p.consumers, func(c consumer) bool { return c.Active() && holds(c) })
	}
	switch {
	case p.Err != nil:
		return verdict{"bad", "Database problem"}
	case some(func(c consumer) bool { return !c.Healthy() }):
		return verdict{"bad", "Needs attention"}
	case some(func(c consumer) bool { return c.LagError != "" }):
		return verdict{"bad", "Kafka problem"}
	case some(func(c consumer) bool { return c.DeadLetters > 0 }):
		return verdict{"warn", "Dead letters"}
	case some(func(c consumer) bool { return c.Role == versions.Building }):
		return verdict{"busy", "Building"}
	case len(p.consumers) == 0:
		return verdict{"idle", "No projections"}
	}
	return verdict{"good", "No errors"}
}

// Label tells a consumer from the others on its card.
func (c consumer) Label() string {
	if c.Version == 0 {
		return c.Role
	}
	return fmt.Sprintf("version %d", c.Version)
}

// Stage says what a build is doing.
func (c consumer) Stage() string {
	t, rate := c.Total(), c.Rate()
	switch {
	case !c.Healthy():
		return "waits for a person"
	case c.LagError != "":
		return "progress unknown"
	case c.State != projector.Loading:
		return "built, and waiting for the swap"
	case t.Events == 0:
		return "filling the views and their indexes"
	}
	stage := fmt.Sprintf("%s of %s events read", count(t.Read), count(t.Size))
	if rate > 0 {
		stage += fmt.Sprintf(", %s a second, about %s left", count(rate), seconds(float64(t.Events)/rate))
	}
	return stage
}

func count[T int64 | float64](n T) string {
	return message.NewPrinter(language.English).Sprintf("%.0f", float64(n))
}

func seconds(s float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case s == 0:
		return "0 s"
	case s < 10:
		return fmt.Sprintf("%.1f s", s)
	case s < 2*minute:
		return count(s) + " s"
	case s < 2*hour:
		return count(s/minute) + " min"
	case s < 2*day:
		return count(s/hour) + " h"
	}
	return count(s/day) + " days"
}
