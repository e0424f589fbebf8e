package cell_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// oracle asks PostgreSQL for the cell of an expression, whose parameters are text.
func oracle(t *testing.T) func(expression string, params ...string) ([]byte, error) {
	conn, err := pgconn.Connect(t.Context(), testenv.DatabaseURL(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Conn().Close() })
	require.NoError(t, conn.Exec(t.Context(), "SET TIME ZONE 'UTC'").Close())
	return func(expression string, params ...string) ([]byte, error) {
		values := make([][]byte, len(params))
		for i, param := range params {
			values[i] = []byte(param)
		}
		result := conn.ExecParams(t.Context(), "SELECT "+expression, values, nil, nil, []int16{1}).Read()
		if result.Err != nil {
			return nil, result.Err
		}
		return result.Rows[0][0], nil
	}
}

var samples = map[cell.Type][]string{
	cell.Text:            {"a", "é\\u0000"},
	cell.Boolean:         {"true", " OFF "},
	cell.Smallint:        {"-32768", "32767", "32768", "x"},
	cell.Integer:         {"+7", "2147483648"},
	cell.Bigint:          {"9007199254740993", "-9223372036854775808", "9223372036854775808"},
	cell.Real:            {"0.1", "-0", "NaN", "1e39"},
	cell.Double:          {"5e-324", "-Infinity", "NaN", "1e309"},
	cell.Numeric:         {"0", "-0.00", "1.50", "10000", ".00001", "1e30", "12e-3", "NaN", "Infinity", "-Infinity", "1e131072", "1.2.3", "-"},
	cell.UUID:            {"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc999c0b4ef8bb6d6bb9bd380a11", "a0ee"},
	cell.Date:            {"1970-01-02", "0001-01-01", "infinity", "-infinity", "2026-02-30"},
	cell.Time:            {"00:00:00", "23:59:59.999999", "24:00:00", "25:00:00"},
	cell.Timestamp:       {"1969-12-31 23:59:59.5", "infinity"},
	cell.Timestamptz:     {"2026-01-02T03:04:05.000006-08:00", "2026-01-02", "-infinity"},
	cell.Bytea:           {`\x00ff`, "abc", `\xf`},
	cell.JSONB:           {`{"bb":1e2,"a":[null,true,"\u0001\n/é"],"bb":-0.0}`, `9007199254740993`, `{`, `1 2`},
	cell.Text.Array():    {`{}`, `{a,NULL,"NULL","b \"c\""}`, `{a`},
	cell.Numeric.Array(): {`{1.0,NULL}`, `{x}`},
}

func TestCellsAreTheBytesThatPostgreSQLSends(t *testing.T) {
	ask := oracle(t)
	for typ, texts := range samples {
		for _, text := range texts {
			want, wantErr := ask("$1::"+typ.String(), text)
			got, err := typ.Parse(text)
			assert.Equal(t, wantErr != nil, err != nil, "%s %s: %v, %v", typ, text, wantErr, err)
			assert.Equal(t, want, got, "%s %s", typ, text)
		}
	}
}

func TestArithmeticAndOrderAgreeWithPostgreSQL(t *testing.T) {
	ask, random := oracle(t), rand.New(rand.NewPCG(1, 2))
	digits := func(most int) (text string) {
		for range random.IntN(most) {
			text += string("0001599"[random.IntN(7)])
		}
		return text
	}
	number := func(typ cell.Type) string {
		text := []string{"0", "-0"}[random.IntN(2)] + digits([]int{2, 6, 20, 40}[random.IntN(4)])
		switch {
		case typ.IsInteger():
			return text
		case random.IntN(20) == 0:
			return []string{"NaN", "Infinity", "-Infinity"}[random.IntN(3)]
		}
		return text + "." + digits([]int{3, 25}[random.IntN(2)])
	}
	for range 1500 {
		typ := []cell.Type{cell.Numeric, cell.Numeric, cell.Numeric, cell.Smallint, cell.Bigint, cell.Double}[random.IntN(6)]
		x, y := number(typ), number(typ)
		a, errA := typ.Parse(x)
		b, errB := typ.Parse(y)
		if errA != nil || errB != nil {
			require.True(t, typ.IsInteger(), "%v %v", errA, errB)
			continue
		}
		agree := func(expression string, got []byte, err error) {
			want, wantErr := ask(fmt.Sprintf("%s FROM (SELECT $1::%s x, $2::%[2]s y) v", expression, typ), x, y)
			require.Equal(t, wantErr != nil, err != nil, "%s of %s %s, %s", expression, typ, x, y)
			if typ != cell.Double || typ.Text(got) != "NaN" { // the sign of a NaN is the processor's choice
				require.Equal(t, want, got, "%s of %s %s, %s", expression, typ, x, y)
			}
		}
		sum, err := typ.Add(a, b)
		agree("x + y", sum, err)
		negative, err := typ.Negate(a)
		agree("-x", negative, err)
		order, err := ask(fmt.Sprintf("($1::%s > $2::%[1]s)::int - ($1 < $2)::int", typ), x, y)
		require.NoError(t, err)
		require.EqualValues(t, cell.Int(order), typ.Compare(a, b), "%s, %s", x, y)
		require.Equal(t, cell.Int(order) == 0, string(typ.Key(a)) == string(typ.Key(b)), "%s, %s", x, y)
	}
}

func TestGoValuesConvertWithoutLoss(t *testing.T) {
	evening := time.Date(1970, 1, 2, 23, 0, 0, 0, time.FixedZone("", -8*3600))
	for _, c := range []struct {
		typ   cell.Type
		value any
		want  string
	}{
		{cell.Date, evening, "1970-01-02"}, {cell.Timestamptz, &evening, "1970-01-03T07:00:00Z"}, {cell.Numeric, uint64(1 << 63), "9223372036854775808"},
		{cell.Numeric, 0.1, "0.1"}, {cell.Text, "", ""}, {cell.Text, (*string)(nil), "NULL"}, {cell.Integer.Array(), []any{1, nil}, "{1,NULL}"},
		{cell.JSONB, map[string]any{"a": "b"}, `{"a": "b"}`}, {cell.Time, time.Minute, "00:01:00"},
	} {
		got, err := c.typ.FromGo(nil, c.value)
		require.NoError(t, err)
		assert.Equal(t, c.want, c.typ.Text(got))
	}
	for _, value := range []any{1.5, 1 << 40, true, "x", evening, struct{}{}} {
		_, err := cell.Integer.FromGo(nil, value)
		assert.Error(t, err, value)
	}
}

func TestParseTypeTakesAliasesAndExplainsMistakes(t *testing.T) {
	typ, err := cell.ParseType(" Timestamp  With Time Zone []")
	require.NoError(t, err)
	assert.Equal(t, cell.Timestamptz.Array(), typ)
	for name, want := range map[string]string{"numeric(9,2)": "parentheses", "int[][]": "one dimension", "bigitn": `did you mean "bigint"`} {
		_, err := cell.ParseType(name)
		assert.ErrorContains(t, err, want)
	}
}

func TestJSONNestingIsBounded(t *testing.T) {
	_, err := cell.JSONB.Parse(strings.Repeat("[", 2*cell.MaxDepth) + strings.Repeat("]", 2*cell.MaxDepth))
	assert.ErrorIs(t, err, cell.ErrDepth)
}

func FuzzParse(f *testing.F) {
	for typ, texts := range samples {
		for _, text := range texts {
			f.Add(typ.String(), text)
		}
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		typ, err := cell.ParseType(name)
		if err != nil {
			return
		}
		c, err := typ.Parse(text)
		if err != nil {
			return
		}
		printed := typ.Text(c)
		if moment := typ.Elem() == cell.Timestamp || typ.Elem() == cell.Timestamptz; moment && (strings.Contains(printed, "-0001-") || strings.Contains(printed, "10000-")) {
			return // an offset led out of the years that have four digits
		}
		again, err := typ.Parse(printed)
		require.NoError(t, err)
		require.Equal(t, c, again)
	})
}
