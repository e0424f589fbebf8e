package sqlformat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyNeedlessQuotesGo(t *testing.T) {
	assert.Equal(t, `SELECT t.id, "order", "Mixed", "a b", '"id"', E'\'"id"'`,
		Format(`SELECT "t"."id",  "order", "Mixed", "a b", '"id"', E'\'"id"'`, []string{"order"}))
}

func TestALongQueryBreaksAtClausesAndItems(t *testing.T) {
	long := strings.Repeat("x", 70)
	want := strings.ReplaceAll(`SELECT
    a,
    (
        SELECT count(*)
        FROM LONG
        WHERE b = 'FROM, ('
    ) AS n
FROM t
LEFT JOIN u ON u.id = t.id`, "LONG", long)
	assert.Equal(t, want, Format(`SELECT a, (SELECT count(*) FROM `+long+` WHERE b = 'FROM, (') AS n FROM t LEFT JOIN u ON u.id = t.id`, nil))
}

func FuzzFormatKeepsEveryToken(f *testing.F) {
	f.Add(`SELECT a->>'b, c', (1 + (2)) FROM t WHERE x IN (` + strings.Repeat("'a  b', ", 30) + `3)`)
	f.Add(`)( '`)
	tokens := func(sql string) (texts []string) {
		for _, match := range token.FindAllStringSubmatch(sql, -1) {
			texts = append(texts, match[2])
		}
		return texts
	}
	f.Fuzz(func(t *testing.T, sql string) {
		sql = strings.ReplaceAll(sql[:min(len(sql), 1000)], `"`, "")
		require.Equal(t, tokens(sql), tokens(Format(sql, nil)))
	})
}
