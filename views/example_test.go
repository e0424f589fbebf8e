package views_test

import (
	"fmt"
	"strings"

	"github.com/viewfold/viewfold/views"
)

func ExampleParse() {
	_, err := views.Parse("library.yaml", []byte(`
projection: library
tables:
  books:
    topic: books
    colums: {id: bigint}
`))
	fmt.Println(err)
	// Output: library.yaml:6: tables.books.colums: unknown setting "colums"; did you mean "columns"?
}

func ExampleOn() {
	type posted struct{ Text string }
	words := &views.Projection{
		Name: "words", Revision: "1",
		Tables: []views.Table{{
			Name: "words", Topic: []string{"posts"}, Key: []string{"word"},
			Columns: []views.Column{{Name: "word", Type: "text"}, {Name: "uses", Type: "bigint"}},
			Handlers: []views.Handler{views.On("Posted", func(e posted, rows views.Rows) error {
				for _, word := range strings.Fields(strings.ToLower(e.Text)) {
					rows.Add(views.Row{"word": word, "uses": 1})
				}
				return nil
			})},
		}},
		Views: []views.View{{
			Name: "words", Type: "Word", From: "words",
			Fields: []views.Field{{Name: "word", Value: "word"}, {Name: "uses", Value: "uses"}},
		}},
	}
	fmt.Println(words.Validate())
	// Output: <nil>
}
