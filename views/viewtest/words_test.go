package viewtest_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/viewtest"
)

type Posted struct{ Text string }

const postedSchema = `{"type": "record", "name": "Posted", "fields": [{"name": "text", "type": "string"}]}`

func countWords(e Posted, rows views.Rows) error {
	for _, word := range strings.Fields(strings.ToLower(e.Text)) {
		rows.Add(views.Row{"word": word, "uses": 1})
	}
	return nil
}

func words(handle func(Posted, views.Rows) error) *views.Projection {
	return &views.Projection{
		Name: "words", Revision: "1",
		Tables: []views.Table{{
			Name: "words", Topic: []string{"posts"}, Key: []string{"word"},
			Columns:  []views.Column{{Name: "word", Type: "text"}, {Name: "uses", Type: "bigint"}},
			Handlers: []views.Handler{views.On("Posted", handle)},
		}},
		Views: []views.View{{
			Name: "words", Type: "Word", From: "words",
			Fields: []views.Field{{Name: "word", Value: "word"}, {Name: "uses", Value: "uses"}},
		}},
	}
}

func TestWordsAreCounted(t *testing.T) {
	v := viewtest.New(t, words(countWords))
	v.Schema("posts", postedSchema)
	v.Send(
		viewtest.Event{Topic: "posts", Value: Posted{"Tea for two"}},
		viewtest.Event{Topic: "posts", Partition: 1, Value: `{"text": "two"}`},
	)
	assert.JSONEq(t, `[{"word": "for", "uses": 1}, {"word": "tea", "uses": 1}, {"word": "two", "uses": 2}]`, v.View("words"))
	v.Check()
}

// failure runs a test that is meant to fail, and returns what it said.
func failure(t *testing.T, handle func(Posted, views.Rows) error, test func(*viewtest.Tester)) string {
	spy, done := &spy{TB: t}, make(chan struct{})
	v := viewtest.New(spy, words(handle))
	v.Schema("posts", postedSchema)
	go func() {
		defer close(done)
		test(v)
	}()
	<-done
	return spy.said
}

type spy struct {
	testing.TB
	said string
}

func (s *spy) Errorf(format string, args ...any) { s.said += fmt.Sprintf(format, args...) }
func (s *spy) FailNow()                          { runtime.Goexit() }
func (s *spy) Fatalf(format string, args ...any) { s.Errorf(format, args...); s.FailNow() }

func TestCheckFindsAResultThatCouldBeAnother(t *testing.T) {
	var calls atomic.Int64
	for want, uses := range map[string]func(Posted) any{
		"with the partitions in reverse order": func(e Posted) any { return len(e.Text) },
		"in one batch":                         func(Posted) any { return calls.Add(1) },
	} {
		said := failure(t, func(e Posted, rows views.Rows) error {
			rows.Set(views.Row{"word": "last", "uses": uses(e)})
			return nil
		}, func(v *viewtest.Tester) {
			v.Send(viewtest.Event{Topic: "posts", Value: Posted{"a"}}, viewtest.Event{Topic: "posts", Partition: 1, Value: Posted{"bb"}})
			v.Check()
		})
		assert.Contains(t, said, want+", give another result: table words has")
	}
}

func TestMisuseIsNamed(t *testing.T) {
	send := func(e viewtest.Event) func(*viewtest.Tester) { return func(v *viewtest.Tester) { v.Send(e) } }
	for want, test := range map[string]func(*viewtest.Tester){
		`no table reads the topic "post"; did you mean "posts"?`: send(viewtest.Event{Topic: "post"}),
		`needs one of the types Posted, not "Edited"`:            send(viewtest.Event{Topic: "posts", Type: "Edited", Value: "{}"}),
		"topic posts, partition 0, offset 0":                     send(viewtest.Event{Topic: "posts", Value: []byte("{}")}),
		`no view "word"; did you mean "words"?`:                  func(v *viewtest.Tester) { v.View("word") },
	} {
		assert.Contains(t, failure(t, countWords, test), want)
	}
}
