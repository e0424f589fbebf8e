package scalar_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/query/internal/scalar"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func decode(text []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// FuzzRoundTrip checks that what a scalar accepts, PostgreSQL can read, and that what then goes out
// comes back in as the same value.
func FuzzRoundTrip(f *testing.F) {
	for _, seed := range []string{
		`"a\u0000\"\n"`, `true`, `-12`, `1.0`, `1.50e-7`, `"9007199254740993"`, `"NaN"`, `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`, `"-000043-03-15"`,
		`"23:59:59.9999999"`, `"2026-01-31t09:30:00.5+02:00"`, `"infinity"`, `"P1Y-2M3WT4H-0.5S"`, `"AP8="`, `{"a": [1e2, null, "\u0000"]}`,
	} {
		f.Add([]byte(seed))
	}
	db := testenv.Database(f)
	f.Fuzz(func(t *testing.T, input []byte) {
		value, err := decode(input)
		if err != nil || value == nil {
			return
		}
		conn, err := db.Acquire(t.Context())
		require.NoError(t, err)
		defer conn.Release()
		through := func(sqlType *scalar.Type, text string) ([]byte, error) {
			result := conn.Conn().PgConn().ExecParams(t.Context(), "SELECT $1", [][]byte{append([]byte{}, text...)}, []uint32{sqlType.OID}, nil, []int16{1}).Read()
			if result.Err != nil {
				return nil, result.Err
			}
			return sqlType.Append(nil, result.Rows[0][0]), nil
		}
		for _, name := range []string{"text", "boolean", "integer", "bigint", "real", "double precision", "numeric", "uuid", "date", "time", "timestamptz", "interval", "bytea", "jsonb"} {
			sqlType := scalar.Of(name)
			text, ok := sqlType.Kind.Parse(value)
			if !ok {
				continue
			}
			out, err := through(sqlType, text)
			// Class 22 is a value out of range, which clients are told of.
			if postgres.Is(err, "22") && !postgres.Is(err, "22P02", "22P05", "22021") {
				continue
			}
			require.NoError(t, err, name)
			require.True(t, utf8.Valid(out))
			served, err := decode(out)
			require.NoError(t, err, "%s %s", name, out)
			text, ok = sqlType.Kind.Parse(served)
			require.True(t, ok, "%s %s", name, out)
			again, err := through(sqlType, text)
			require.NoError(t, err, "%s %s", name, out)
			require.Equal(t, string(out), string(again), name)
		}
	})
}
