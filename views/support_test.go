package views_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newEnv(t *testing.T) projector.Env {
	env := projector.Env{DB: testenv.Database(t), Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	var err error
	env.Registry, err = schema.NewRegistry(schema.Config{URL: testenv.Registry(t)})
	require.NoError(t, err)
	return env
}

func parse(t *testing.T, text string) *views.Projection {
	t.Helper()
	projections, err := views.Parse("test.yaml", []byte(text))
	require.NoError(t, err)
	return projections[0]
}

// record writes an Avro record from pairs of a name and a type. A name that ends in ? is nullable.
func record(name string, pairs ...string) string {
	var fields []string
	for i := 0; i < len(pairs); i += 2 {
		field, typ := pairs[i], pairs[i+1]
		if !strings.ContainsAny(typ, "{[") {
			typ = `"` + typ + `"`
		}
		if field, nullable := strings.CutSuffix(field, "?"); nullable {
			fields = append(fields, fmt.Sprintf(`{"name": %q, "type": ["null", %s], "default": null}`, field, typ))
		} else {
			fields = append(fields, fmt.Sprintf(`{"name": %q, "type": %s}`, field, typ))
		}
	}
	return fmt.Sprintf(`{"type": "record", "name": %q, "fields": [%s]}`, name, strings.Join(fields, ", "))
}

func array(items string) string { return `{"type": "array", "items": ` + items + `}` }

func envelope(row string) string {
	return record("Envelope", "before?", row, "after?", "Value", "op", "string")
}

const money = `{"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}`
