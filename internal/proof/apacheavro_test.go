//go:build proof

package proof

import (
	"flag"
	"slices"
	"testing"

	hamba "github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
)

var cases = flag.String("cases", "20", "how many topics of each kind get random schemas")

func TestRandomSchemasFromFastavroAndApacheAvroComeOutExactly(t *testing.T) {
	text := run(t, nil, python(t, "cases.py", *seed, *cases)...)
	all := decodeLines[avroCase](t, text)
	require.True(t, slices.ContainsFunc(all, func(c avroCase) bool {
		_, err := hamba.ParseBytesWithCache(c.Values[0], "", &hamba.SchemaCache{})
		return err != nil
	}), "some of the schemas must be ones that hamba refuses")
	rewritten := decodeLines[[]avroRow](t, run(t, text, java(t, "proof.Rewrite")...))
	require.Len(t, rewritten, len(all))
	for i, rows := range rewritten {
		c := all[i]
		for n := range rows {
			rows[n].Want = c.Rows[n].Want
		}
		c.Rows = rows
		all = append(all, c)
	}
	s := newSite(t, testenv.Brokers(t), testenv.Registry(t))
	s.succeeds("run", "--until-caught-up", "--views", s.project(all))
	s.serves(all)
}
