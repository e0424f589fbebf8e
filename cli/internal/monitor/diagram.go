package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

// Sizes in the diagram's own units. page.html draws the boxes to match.
const (
	boxWidth, boxHeight = 250, 46
	columnStep, rowStep = 395, 56
	headingHeight       = 24
)

// A diagram shows the way from topics to tables to views.
type diagram struct {
	Height int
	Boxes  []*box
	Edges  []edge
}

type box struct {
	// Class is topic, table or view, and Stopped marks a topic with a stopped partition.
	Class, Name, Note string
	Stopped           bool
	X, Y              int
	sources           []*box
}

type edge struct {
	Path string
	// Class is "root" for a view's root table or a table's topic, and else "joined".
	Class string
}

func newDiagram(c consumer) *diagram {
	var topics, tables, served []*box
	for _, t := range c.Definition.Tables {
		table := &box{Class: "table", Name: t.Name, Note: "key " + strings.Join(t.Key, ", ")}
		for _, name := range t.Topic {
			i := slices.IndexFunc(topics, func(b *box) bool { return b.Name == name })
			if i < 0 {
				i, topics = len(topics), append(topics, topicBox(c, name))
			}
			table.sources = append(table.sources, topics[i])
		}
		tables = append(tables, table)
	}
	for _, v := range c.Definition.Views {
		view := &box{Class: "view", Name: v.Name, Note: "type " + v.Type}
		for _, name := range versions.TablesOf(v) {
			i := slices.IndexFunc(tables, func(b *box) bool { return strings.EqualFold(b.Name, name) })
			if i >= 0 && !slices.Contains(view.sources, tables[i]) {
				view.sources = append(view.sources, tables[i])
			}
		}
		served = append(served, view)
	}
	d := &diagram{Height: headingHeight + rowStep*max(len(topics), len(tables), len(served))}
	for column, boxes := range [][]*box{topics, tables, served} {
		d.place(column, boxes)
	}
	return d
}

func topicBox(c consumer, name string) *box {
	lags := slices.DeleteFunc(slices.Clone(c.Partitions), func(l projector.Lag) bool { return l.Topic != name })
	t := total(lags)
	b := &box{Class: "topic", Name: name, Stopped: t.Stopped > 0, Note: fmt.Sprintf("%d partitions", len(lags))}
	if len(lags) == 1 {
		b.Note = "1 partition"
	}
	switch {
	case b.Stopped:
		b.Note += fmt.Sprintf(" · %d stopped", t.Stopped)
	case c.LagError == "":
		b.Note += " · lag " + count(t.Events)
	}
	return b
}

// place spreads a column over the height, in the order of each box's first source, so that few edges cross.
func (d *diagram) place(column int, boxes []*box) {
	if column > 0 {
		slices.SortStableFunc(boxes, func(a, b *box) int { return cmp.Compare(a.sources[0].Y, b.sources[0].Y) })
	}
	step := (d.Height - headingHeight) / max(len(boxes), 1)
	for i, b := range boxes {
		b.X, b.Y = column*columnStep, headingHeight+i*step+(step-boxHeight)/2
		for n, from := range b.sources {
			middle := (from.X + boxWidth + b.X) / 2
			e := edge{Class: "root", Path: fmt.Sprintf("M%d %dC%d %[2]d %[3]d %[4]d %[5]d %[4]d",
				from.X+boxWidth, from.Y+boxHeight/2, middle, b.Y+boxHeight/2, b.X)}
			if n > 0 && b.Class == "view" {
				e.Class = "joined"
			}
			d.Edges = append(d.Edges, e)
		}
	}
	d.Boxes = append(d.Boxes, boxes...)
}

// Fit cuts the middle out of a text that is too long for the box. Names of topics differ at both ends.
func (*box) Fit(longest int, text string) string {
	letters := []rune(text)
	if len(letters) <= longest {
		return text
	}
	return string(letters[:longest/2-1]) + "…" + string(letters[len(letters)-longest/2:])
}
