package views_test

import (
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/viewtest"
)

// handled is a table whose handler runs the script that each event names.
func handled(t *testing.T, version string, scripts map[string]func(views.Rows) error) *viewtest.Tester {
	t.Parallel()
	v := viewtest.New(t, &views.Projection{
		Name: "p", Revision: "1",
		Tables: []views.Table{{
			Name: "t", Topic: []string{"t"}, Key: []string{"a", "b"}, Version: version,
			Columns: []views.Column{
				{Name: "a", Type: "text"}, {Name: "b", Type: "integer"}, {Name: "n", Type: "numeric"},
				{Name: "s", Type: "text", Default: views.Const("none")},
			},
			Handlers: []views.Handler{views.On("Run", func(e struct{ Script string }, rows views.Rows) error { return scripts[e.Script](rows) })},
		}},
		Views: []views.View{{Name: "ts", Type: "T", From: "t", Fields: []views.Field{{Name: "n", Value: "n"}, {Name: "s", Value: "s"}}}},
	})
	v.Schema("t", record("Run", "script", "string"))
	return v
}

func run(script string) viewtest.Event { return events(row{"script": script})[0] }

func do(change func(views.Rows, views.Row), rows ...views.Row) func(views.Rows) error {
	return func(to views.Rows) error {
		for _, r := range rows {
			change(to, r)
		}
		return nil
	}
}

func TestHandlersSetAddAndDelete(t *testing.T) {
	v := handled(t, "", map[string]func(views.Rows) error{
		"set":    do(views.Rows.Set, views.Row{"a": "x", "b": 1, "s": "nul\x00"}, views.Row{"a": "x", "B": 2, "s": nil}, views.Row{"a": "y", "b": 1}),
		"add":    do(views.Rows.Add, views.Row{"a": "x", "b": 1, "n": big.NewRat(5, 4)}, views.Row{"a": "x", "b": 1, "n": nil}),
		"delete": do(views.Rows.Delete, views.Row{"a": "y", "b": 1}),
		"clear":  do(views.Rows.Delete, views.Row{"a": "x"}),
	})
	v.Send(run("set"), run("add"))
	v.Send(run("add"), run("delete"))
	assert.JSONEq(t, `[{"a": "x", "b": 1, "n": 2.5, "s": "nul�"}, {"a": "x", "b": 2, "n": null, "s": null}]`, v.View("ts"))
	v.Send(run("clear"), run("add"))
	assert.JSONEq(t, `[{"a": "x", "b": 1, "n": 1.25, "s": "none"}]`, v.View("ts"))
	v.Check()
}

func TestAHandlersMistakeMakesABadEventWithNoRows(t *testing.T) {
	type named string
	cases := map[string]func(views.Rows) error{
		"panic: in t":                       func(rows views.Rows) error { panic("in " + rows.Record().Topic) },
		"the handler of table t: no luck":   func(views.Rows) error { return errors.New("no luck") },
		`no column "nn"; did you mean "n"?`: do(views.Rows.Set, views.Row{"a": "x", "b": 1, "nn": 1}),
		"gives column n twice":              do(views.Rows.Set, views.Row{"a": "x", "b": 1, "n": 1, "N": 2}),
		"lacks the key column b":            do(views.Rows.Set, views.Row{"a": "x"}),
		"lacks the key column a":            do(views.Rows.Delete, views.Row{"b": 1}),
		"key column b: it is NULL":          do(views.Rows.Set, views.Row{"a": "x", "b": (*int)(nil)}),
		"key column a: it holds U+0000":     do(views.Rows.Set, views.Row{"a": new(named("\x00")), "b": 1}),
		"2049 bytes, and the limit is 2048": do(views.Rows.Set, views.Row{"a": strings.Repeat("x", 2045), "b": 1}),
		"key column b":                      do(views.Rows.Set, views.Row{"a": "x", "b": 1 << 40}),
		"column n":                          do(views.Rows.Set, views.Row{"a": "x", "b": 1, "n": "many"}),
		"column s":                          do(views.Rows.Set, views.Row{"a": "x", "b": 1, "s": make(chan int)}),
		"s is text":                         do(views.Rows.Add, views.Row{"a": "x", "b": 1, "s": "1"}),
		"and not n":                         do(views.Rows.Delete, views.Row{"a": "x", "n": 1}),
		"missing":                           func(rows views.Rows) error { return rows.Decode(&struct{ Missing int }{}) },
	}
	scripts := map[string]func(views.Rows) error{}
	for want, script := range cases {
		scripts[want] = func(rows views.Rows) error {
			rows.Set(views.Row{"a": "good", "b": 1})
			return script(rows)
		}
	}
	v := handled(t, "", scripts)
	for want := range cases {
		err := v.Try(run(want))
		require.ErrorContains(t, err, "topic t, partition 0, offset 0", want)
		assert.Contains(t, strings.ToLower(err.Error()), strings.ToLower(want))
	}
	assert.JSONEq(t, `[]`, v.Table("t"))
}

func TestHandlersKeepToAVersion(t *testing.T) {
	v := handled(t, "n", map[string]func(views.Rows) error{
		"set":   do(views.Rows.Set, views.Row{"a": "x", "b": 1, "n": 3, "s": "new"}, views.Row{"a": "x", "b": 1, "n": 1, "s": "old"}, views.Row{"a": "x", "b": 2, "n": 1}),
		"clear": do(views.Rows.Delete, views.Row{"a": "x", "n": 2}),
		"add":   do(views.Rows.Add, views.Row{"a": "x", "b": 1, "n": 9}),
		"bare":  do(views.Rows.Delete, views.Row{"a": "x"}),
	})
	v.Send(run("clear"))
	v.Send(run("set"))
	assert.ErrorContains(t, v.Try(run("add")), "order of arrival")
	assert.ErrorContains(t, v.Try(run("bare")), "the version, n, is NULL")
	assert.JSONEq(t, `[{"a": "x", "b": 1, "n": 3, "s": "new"}]`, v.View("ts"))
	v.Check()
}
