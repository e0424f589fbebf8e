package monitor

import (
	"fmt"
	"math"
	"strings"
	"time"
)

const (
	// The page stretches a square of this side to the plot's box.
	plotSide  = 1000
	leastSpan = 30 * time.Second
	// rateSpan evens out the steps in which batches commit.
	rateSpan = 4 * time.Second
)

// A plot is one series, as SVG paths.
type plot struct {
	Title, Class string
	Line, Area   string
	// Top is the value at the upper edge, and Span the seconds from the left edge to the right.
	Top, Span float64
}

type point struct {
	at    time.Time
	value float64
}

// Plots draws the consumer's throughput and lag.
func (c consumer) Plots() []plot {
	var rates, lags []point
	for i, s := range c.history {
		if lags = append(lags, point{s.at, float64(s.lag)}); i > 0 {
			rates = append(rates, point{s.at, rate(c.history[:i+1])})
		}
	}
	span := leastSpan
	if len(lags) > 0 {
		span = max(span, lags[len(lags)-1].at.Sub(lags[0].at))
	}
	return []plot{newPlot("Events a second", "rate", rates, span), newPlot("Lag in events", "lag", lags, span)}
}

// Rate is the events a second of late, and -1 until there are two samples.
func (c consumer) Rate() float64 {
	if len(c.history) < 2 || c.LagError != "" {
		return -1
	}
	return rate(c.history)
}

// rate measures up to the last of at least two samples. A build that starts over counts as none.
func rate(history []sample) float64 {
	last, i := history[len(history)-1], len(history)-2
	for i > 0 && last.at.Sub(history[i].at) < rateSpan {
		i--
	}
	return float64(max(last.offsets-history[i].offsets, 0)) / last.at.Sub(history[i].at).Seconds()
}

func newPlot(title, class string, points []point, span time.Duration) plot {
	p := plot{Title: title, Class: class, Top: 10, Span: span.Seconds()}
	for _, at := range points {
		p.Top = max(p.Top, roundUp(at.value))
	}
	if len(points) < 2 {
		return p
	}
	x := func(at point) float64 { return plotSide * (1 - points[len(points)-1].at.Sub(at.at).Seconds()/p.Span) }
	corners := make([]string, len(points))
	for i, at := range points {
		corners[i] = fmt.Sprintf("%.0f %.0f", x(at), plotSide*(1-at.value/p.Top))
	}
	p.Line = "M" + strings.Join(corners, "L")
	p.Area = fmt.Sprintf("%sV%dH%.0fZ", p.Line, plotSide, x(points[0]))
	return p
}

// roundUp returns the least of 1, 2, 5, 10, 20 and so on that is not below value.
func roundUp(value float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(max(value, 1))))
	for _, step := range []float64{1, 2, 5} {
		if step*unit >= value {
			return step * unit
		}
	}
	return 10 * unit
}
