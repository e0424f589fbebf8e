// Package draft writes a first definition for some topics, from their schemas and a few of their records.
package draft

import (
	"bytes"
	"context"
	_ "embed"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/projector"
)

//go:embed definition.tmpl
var layout string

var definitionTemplate = template.Must(template.New("").Funcs(template.FuncMap{"q": quote}).Parse(layout))

// A draft is a definition, with the reasons that become its comments.
type draft struct {
	Name, JSONSchema string
	Topics           []*topic
	Tables           []*table
}

// A table holds a topic's records, or the elements of an array in them.
type table struct {
	Name  string
	Topic *topic
	// Key lists the first few of Columns, and KeyReason says how they were chosen.
	Key, Columns []column
	KeyReason    string
	Events       []event
	// Each is the array of a whole-row table.
	Each string
	// LeftOut counts the fields for which there was no room.
	LeftOut int

	// A child is shown as a list, under the name Field, in the view of its parent.
	Children []*table
	Field    string
	// View and Type are the table's names in GraphQL.
	View, Type string
	Joins      []join

	names names
}

// A column with no From is written by the events that set it.
type column struct {
	Name, From string
	Type       cell.Type
}

type event struct {
	Name, Each string
	// Marks is the column that gets the event's name.
	Marks string
	Set   []column
}

// A join shows the column Shows of another table, whose key is in the column By.
type join struct {
	Alias, Field, By, Shows string
	Table                   *table
}

// Write returns the YAML of a projection with a table and a view for each topic. If jsonSchema is
// set, it points editors to that file. It needs no database, and joins no consumer group.
func Write(ctx context.Context, env projector.Env, name string, topics []string, jsonSchema string) ([]byte, error) {
	d := &draft{Name: name, JSONSchema: jsonSchema}
	tableNames := names{}
	for _, name := range topics {
		t, err := study(ctx, env, name)
		if err != nil {
			return nil, err
		}
		d.Topics, d.Tables = append(d.Topics, t), append(d.Tables, newTable(t, tableNames))
	}
	d.suggestJoins()
	d.nameViews()
	var text bytes.Buffer
	err := definitionTemplate.Execute(&text, d)
	return text.Bytes(), err
}

// HasDebezium reports whether any topic needs a setting.
func (d *draft) HasDebezium() bool {
	for _, t := range d.Topics {
		if t.Debezium {
			return true
		}
	}
	return false
}

var plainText = regexp.MustCompile(`^[A-Za-z_$][\w.$ -]*$`)

// quote makes a text safe anywhere in YAML, a comment included.
func quote(text string) string {
	switch strings.ToLower(text) {
	case "null", "true", "false":
	default:
		if plainText.MatchString(text) && !strings.HasSuffix(text, " ") {
			return text
		}
	}
	return strconv.Quote(text)
}
