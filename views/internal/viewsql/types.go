package viewsql

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/views/internal/sqlexpr"
)

// An sqlType is the type of an expression. Its name is empty for a type that no field can have.
type sqlType struct {
	name          string
	oid, arrayOID uint32
	// cell is set for the types that a table's column can have.
	cell *cell.Type
}

var (
	boolean  = typeOfCell(cell.Boolean)
	numeric  = typeOfCell(cell.Numeric)
	interval = sqlType{name: "interval", oid: pgtype.IntervalOID, arrayOID: pgtype.IntervalArrayOID}
	byOID    = fieldTypes()
)

func typeOfCell(t cell.Type) sqlType {
	return sqlType{name: t.String(), oid: t.OID(), arrayOID: t.ArrayOID(), cell: &t}
}

func fieldTypes() map[uint32]sqlType {
	types := map[uint32]sqlType{interval.oid: interval, interval.arrayOID: {name: "interval[]", oid: interval.arrayOID}}
	for _, t := range []cell.Type{
		cell.Text, cell.Boolean, cell.Smallint, cell.Integer, cell.Bigint, cell.Real, cell.Double, cell.Numeric,
		cell.UUID, cell.Date, cell.Time, cell.Timestamp, cell.Timestamptz, cell.Bytea, cell.JSONB,
	} {
		types[t.OID()], types[t.ArrayOID()] = typeOfCell(t), sqlType{name: t.String() + "[]", oid: t.ArrayOID()}
	}
	for like, stored := range map[uint32]uint32{
		pgtype.VarcharOID: pgtype.TextOID, pgtype.VarcharArrayOID: pgtype.TextArrayOID, pgtype.BPCharOID: pgtype.TextOID,
		pgtype.BPCharArrayOID: pgtype.TextArrayOID, pgtype.JSONOID: pgtype.JSONBOID, pgtype.JSONArrayOID: pgtype.JSONBArrayOID,
	} {
		types[like] = types[stored]
	}
	return types
}

func (t sqlType) null() string { return "(NULL::" + t.name + ")" }

func (t sqlType) isFloat() bool { return t.oid == pgtype.Float4OID || t.oid == pgtype.Float8OID }

// isScalar reports whether an array can carry values of the type, and a btree order them.
func (t sqlType) isScalar() bool {
	return t.name != "" && !strings.HasSuffix(t.name, "[]") && t.oid != pgtype.JSONBOID && t.oid != 0
}

// A string that reads the clock if it is taken as a time is probed as one that is no time at all.
const clockMarker = "'a time that depends on the clock'"

// describe has PostgreSQL check an expression, and returns its type's OID. It runs nothing.
func (c *compiler) describe(at, sql string) uint32 {
	if c.err != nil {
		return 0
	}
	description, err := c.conn.PgConn().Prepare(c.ctx, "", "SELECT "+sql, nil)
	pgErr, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		return description.Fields[0].DataTypeOID
	case !refused || !postgres.Is(err, "42", "22", "0A", "3F", "54"):
		c.err = err
	case strings.Contains(pgErr.Message, strings.Trim(clockMarker, "'")):
		c.fail(at, "'now', 'today', 'tomorrow' and 'yesterday' give a different time each day, so a view cannot use them")
	case postgres.Is(err, "42703") && c.unknown != "":
		c.fail(at, "there is no column or earlier field %q%s", c.unknown, nearmiss.Hint(c.unknown, c.known))
	default:
		c.fail(at, "%s", strings.TrimSuffix(pgErr.Message+". "+pgErr.Hint, ". "))
	}
	return 0
}

// typed finds an expression's type, and casts it if it is stored as another.
func (c *compiler) typed(at string, e expr) expr {
	oid := c.describe(at, e.sql[probe])
	if e.typ = byOID[oid]; e.typ.name != "" && (e.typ.oid != oid || len(e.reads) == 0) {
		return combine(e.typ, "(%s::"+e.typ.name+")", e)
	}
	return e
}

// A function is what PostgreSQL's catalog says of all functions with one name.
type function struct{ found, aggregate, immutable, volatile, set bool }

// These depend on settings or on the catalog, and not on the moment. Each transaction fixes the settings.
var steady = strings.Fields(`array_to_json array_to_string concat concat_ws convert_from convert_to format json_build_array
	json_build_object jsonb_build_array jsonb_build_object make_timestamptz row_to_json to_char to_date to_json to_jsonb to_number to_timestamp`)

// function looks up a call, and refuses it unless it always gives one and the same answer.
func (c *compiler) function(at string, call sqlexpr.Node) function {
	name := strings.ToLower(call.Parts[len(call.Parts)-1])
	f, known := c.functions[name]
	if !known && c.err == nil {
		err := c.conn.QueryRow(c.ctx, `SELECT count(*) > 0, count(*) FILTER (WHERE prokind = 'a') > 0, count(*) FILTER (WHERE provolatile = 'i') > 0,
			count(*) FILTER (WHERE provolatile = 'v') > 0, count(*) FILTER (WHERE proretset) > 0 FROM pg_proc WHERE lower(proname) = $1`, name).
			Scan(&f.found, &f.aggregate, &f.immutable, &f.volatile, &f.set)
		if err != nil {
			c.err = fmt.Errorf("look up the function %s: %w", name, err)
		}
		c.functions[name] = f
	}
	ageToday := name == "age" && !slices.ContainsFunc(call.Inner, func(n sqlexpr.Node) bool { return n.Is(",") })
	c.refuse(f.set, at, "%s() returns many rows; use `each` in a table to make rows of an array", name)
	c.refuse(f.found && (ageToday || f.volatile || !f.immutable && !slices.Contains(steady, name)), at,
		"%s() may give a different answer each time, so a view cannot use it", name)
	return f
}
