package versions

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/engine"
	"github.com/viewfold/viewfold/views/internal/sqlformat"
	"github.com/viewfold/viewfold/views/internal/viewsql"
)

// Explanation is the SQL of a definition's first version. Later ones differ in the name of the schema.
type Explanation struct {
	Projection string `json:"projection"`
	// Schemas creates the version's own schema, and that of the names which outlive rebuilds.
	Schemas []string `json:"schemas"`
	Tables  []Part   `json:"tables"`
	Views   []Part   `json:"views"`
}

// Part is the SQL of one table or view.
type Part struct {
	Name string `json:"name"`
	// Topics are what a table is folded from.
	Topics []string `json:"topics,omitempty"`
	// Create makes its tables, types and indexes.
	Create []string `json:"create"`
	// Select is what a view's rows equal after every commit.
	Select string `json:"select,omitempty"`
}

// Explain compiles a definition, and lays its SQL out for reading. It changes nothing in the
// database, which it needs for the types of expressions.
func Explain(ctx context.Context, env projector.Env, p *views.Projection) (*Explanation, error) {
	e, err := engine.Compile(ctx, env, p, schemaName(p.Name, 1))
	if err != nil {
		return nil, err
	}
	rows, _ := env.DB.Query(ctx, `SELECT word FROM pg_get_keywords() WHERE catcode <> 'U'`)
	keywords, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return nil, err
	}
	format := func(statements ...string) (formatted []string) {
		for _, sql := range statements {
			formatted = append(formatted, sqlformat.Format(sql, keywords))
		}
		return formatted
	}
	x := &Explanation{Projection: p.Name, Schemas: format(e.DDL()[0], "CREATE SCHEMA IF NOT EXISTS "+sqltext.Name(p.Name))}
	// Each table's statements start with its own CREATE TABLE, and each view's end with its own table.
	ddl := e.Fold.DDL()
	for _, t := range slices.Backward(e.Fold.Tables) {
		first := slices.IndexFunc(ddl, func(sql string) bool { return strings.Contains(sql, t.SQL) })
		part := Part{Name: t.Name, Topics: t.Topics, Create: format(slices.Concat(ddl[first:], indexesOn(e, t.SQL))...)}
		x.Tables, ddl = slices.Insert(x.Tables, 0, part), ddl[:first]
	}
	ddl = e.Views.DDL
	for _, def := range p.Views {
		v := e.Views.All[slices.IndexFunc(e.Views.All, func(v *viewsql.View) bool { return v.Name == def.Name })]
		end := len(ddl)
		for !strings.Contains(ddl[end-1], v.Table()) {
			end--
		}
		name := "CREATE VIEW " + sqltext.Name(p.Name, v.Name) + " AS " + v.Shown()
		create := slices.Concat(ddl[:end], indexesOn(e, append(v.Helpers(), v.Table())...), []string{name})
		x.Views, ddl = append(x.Views, Part{Name: v.Name, Create: format(create...), Select: format(v.Select())[0]}), ddl[end:]
	}
	return x, nil
}

func indexesOn(e *engine.Engine, tables ...string) (statements []string) {
	for _, index := range e.Views.Indexes {
		if !slices.Contains(tables, index.Table) {
			continue
		}
		if statements = append(statements, index.Create(false)); index.Then != "" {
			statements = append(statements, index.Then)
		}
	}
	return statements
}
