// Package fold turns events into changes of a projection's tables.
//
// A batch reads the rows that it touches, applies its events to them in memory and in order, and
// writes the rows that came out different. So one function holds the meaning of each action, and
// neither the size of a batch nor a rebuild can change it.
package fold

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/bits"
)

// stampsColumn holds, in a table with a version, the stamp of each column's last write.
const stampsColumn = "_stamps"

// Column is a column of a table.
type Column struct {
	Name string
	Type cell.Type

	from       views.Source
	hasDefault bool
	initial    []byte
}

// Table is a compiled table.
type Table struct {
	Name string
	// SQL is the table's qualified name, which also names its row type.
	SQL string
	// Columns are in order of name, so that reordering a definition changes nothing stored.
	Columns []Column
	Key     []int
	// Parent, if set, is the rest of a key that holds an array's $index. Few rows share it.
	Parent []int
	// History tells whether the rows depend on more than the last record of each key.
	History bool
	Topics  []string
	// Unwatched may be set if nothing needs the table's Changes.
	Unwatched bool

	number int
	// overwrites is set while every write has given all of its row, whatever was there.
	overwrites atomic.Bool
	mergesLeft atomic.Int32
	// version is the index of the version column, or -1.
	version int
	// shapes are the sets of key columns by which rows are found. The first is the whole key.
	shapes []*shape
	// floors names the table of remembered deletes, if there is one.
	floors string
	// contended is set once a batch that wrote to the table has lost a race.
	contended atomic.Bool
}

// A shape is some of a table's key columns, in key order.
type shape struct {
	number  int
	columns []int
	// deletes is set if an action deletes by this shape.
	deletes bool
	// integer is set if the shape is one integer, so that equal shorts are equal keys.
	integer bool
}

// Fold is the compiled tables of one version of a projection.
type Fold struct {
	Tables []*Table

	projection *views.Projection
	topics     map[string]*topic
}

// Compile checks a projection's topics and tables, for storing in the given SQL schema.
func Compile(p *views.Projection, schema string) (*Fold, error) {
	f := &Fold{projection: p, topics: map[string]*topic{}}
	if err := f.compileTopics(); err != nil {
		return nil, err
	}
	byName := func(a, b views.Table) int { return cmp.Compare(a.Name, b.Name) }
	for i, def := range slices.SortedFunc(slices.Values(p.Tables), byName) {
		c := &compiler{Fold: f, def: def, at: "tables/" + def.Name, Table: &Table{
			Name: def.Name, SQL: sqltext.Name(schema, "t_"+def.Name), Topics: def.Topic,
			History: len(def.Events)+len(def.Handlers) > 0, number: i, version: -1,
		}}
		c.columns()
		if c.err == nil {
			c.actions()
		}
		if c.err != nil {
			return nil, c.err
		}
		if c.version >= 0 && slices.ContainsFunc(c.shapes, func(s *shape) bool { return s.deletes }) {
			c.floors = sqltext.Name(schema, "d_"+def.Name)
		}
		f.Tables = append(f.Tables, c.Table)
	}
	return f, nil
}

// A compiler builds one table, and keeps the first mistake that it finds.
type compiler struct {
	*Fold
	*Table
	def views.Table
	at  string
	err error
	// writes counts the actions that write.
	writes int
}

func (c *compiler) refuse(wrong bool, at, format string, args ...any) {
	if wrong && c.err == nil {
		c.err = c.projection.Mistakef(at, format, args...)
	}
}

func (c *compiler) columns() {
	byName := func(a, b views.Column) int { return cmp.Compare(a.Name, b.Name) }
	for _, def := range slices.SortedFunc(slices.Values(c.def.Columns), byName) {
		at := c.at + "/columns/" + def.Name
		typ, err := cell.ParseType(def.Type)
		if c.refuse(err != nil, at, "%v", err); err != nil {
			return
		}
		column := Column{Name: def.Name, Type: typ, from: def.From, hasDefault: def.Default != ""}
		if column.hasDefault {
			text, constant := def.Default.Constant()
			c.refuse(!constant, at+"/default", "a default is a constant; make it with views.Const")
			column.initial = c.constant(at+"/default", typ, text)
		}
		c.Columns = append(c.Columns, column)
	}
	for _, name := range c.def.Key {
		i := c.column(c.at+"/key", name)
		typ := c.Columns[i].Type
		c.refuse(slices.Contains(c.Key, i), c.at+"/key", "%s is listed twice", name)
		c.refuse(typ.IsArray() || typ == cell.JSONB, c.at+"/key", "%s has the type %s, which cannot be part of a key", name, typ)
		c.Key = append(c.Key, i)
	}
	c.shape(c.Key)
	if c.def.Version != "" {
		c.version = c.column(c.at+"/version", c.def.Version)
		typ := c.Columns[c.version].Type
		c.refuse(!typ.Ordered(), c.at+"/version", "a version must be a number, a time, a text or a uuid, not %s", typ)
		c.refuse(slices.Contains(c.Key, c.version), c.at+"/version", "a key column cannot be the version")
		c.Columns = append(c.Columns, Column{Name: stampsColumn, Type: cell.Bytea})
	}
}

func (c *compiler) column(at, name string) int {
	i, err := c.Column(name)
	c.refuse(err != nil, at, "%v", err)
	return i
}

// Column finds a column by name, in any letter case.
func (t *Table) Column(name string) (int, error) {
	for i := range t.Columns {
		if own := t.Columns[i].Name; len(own) == len(name) && strings.EqualFold(own, name) && own != stampsColumn {
			return i, nil
		}
	}
	var names []string
	for _, column := range t.Columns {
		names = append(names, column.Name)
	}
	names = slices.DeleteFunc(names, func(n string) bool { return n == stampsColumn })
	return 0, fmt.Errorf("table %s has no column %q%s", t.Name, name, nearmiss.Hint(name, names))
}

func (c *compiler) constant(at string, typ cell.Type, text *string) (value []byte) {
	var elements []any
	var err error
	switch {
	case text == nil:
	case typ.IsArray() && strings.HasPrefix(*text, "["):
		decoder := json.NewDecoder(bytes.NewReader([]byte(*text)))
		decoder.UseNumber()
		if err = decoder.Decode(&elements); err == nil {
			value, err = typ.FromGo(nil, elements)
		}
	default:
		value, err = typ.Parse(*text)
	}
	c.refuse(err != nil, at, "%v", err)
	return value
}

// shape returns the shape of some key columns, given in any order.
func (t *Table) shape(columns []int) *shape {
	set := bits.Of(columns...)
	columns = slices.DeleteFunc(slices.Clone(t.Key), func(i int) bool { return !set.Has(i) })
	for _, s := range t.shapes {
		if slices.Equal(s.columns, columns) {
			return s
		}
	}
	t.shapes = append(t.shapes, &shape{number: len(t.shapes), columns: columns, integer: len(columns) == 1 && t.Columns[columns[0]].Type.IsInteger()})
	return t.shapes[len(t.shapes)-1]
}

// Names returns the quoted names of columns.
func (t *Table) Names(columns []int) string {
	return sqltext.Join(columns, ", ", func(i int) string { return sqltext.Name(t.Columns[i].Name) })
}

func (t *Table) keyName() string { return sqltext.Name("kt_" + t.Name) }

func (t *Table) primaryKey() string {
	return fmt.Sprintf("CONSTRAINT %s PRIMARY KEY (%s)", t.keyName(), t.Names(t.Key))
}

// Table returns the table of the given name, which must be one of the projection's.
func (f *Fold) Table(name string) *Table {
	return f.Tables[slices.IndexFunc(f.Tables, func(t *Table) bool { return t.Name == name })]
}

// Relations names the tables that hold the fold's state.
func (f *Fold) Relations() (names []string) {
	for _, t := range f.Tables {
		if names = append(names, t.SQL); t.floors != "" {
			names = append(names, t.floors)
		}
	}
	return names
}

// lastOpWins reports whether the last op under a row's key decides all of the row.
func (t *Table) lastOpWins() bool { return len(t.shapes) == 1 && t.overwrites.Load() }

// fillFactor leaves more room where a compaction may rewrite much of a page in one transaction.
// A new version that finds none there moves to another page, and into every index again.
func (t *Table) fillFactor() int {
	if t.lastOpWins() {
		return 70
	}
	return 85
}

// DDL creates the tables, with the indexes that the fold itself needs.
func (f *Fold) DDL() (statements []string) {
	for _, t := range f.Tables {
		columns := sqltext.Join(t.Columns, ", ", func(c Column) string { return sqltext.Name(c.Name) + " " + c.Type.String() })
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s, %s) WITH (fillfactor = %d)", t.SQL, columns, t.primaryKey(), t.fillFactor()))
		for _, s := range t.shapes {
			if !slices.Equal(s.columns, t.Key[:len(s.columns)]) {
				name := sqltext.Name(fmt.Sprintf("k%d_%s", s.number, t.Name))
				statements = append(statements, fmt.Sprintf("CREATE INDEX %s ON %s (%s)", name, t.SQL, t.Names(s.columns)))
			}
		}
		if t.floors != "" {
			statements = append(statements, fmt.Sprintf("CREATE TABLE %s (key bytea, stamp bytea NOT NULL, CONSTRAINT %s PRIMARY KEY (key))",
				t.floors, sqltext.Name("kd_"+t.Name)))
		}
	}
	return statements
}
