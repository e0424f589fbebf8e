package query_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/query"
)

var decimalText = regexp.MustCompile(`"-?[\d.]+"`)

// rounded hides how many digits PostgreSQL gives a sum or an average. It keeps all whole digits.
func rounded(answer string) string {
	return decimalText.ReplaceAllStringFunc(answer, func(text string) string {
		number := exact(strings.Trim(text, `"`))
		if compare(number, 1<<50) > 0 {
			return `"` + number.FloatString(0) + `"`
		}
		return `"` + number.FloatString(6) + `"`
	})
}

// agree asks each text with three sets of variables, so a plan that was cached wrongly shows.
func agree(t *testing.T, c client, o *oracle, seed, texts uint64) {
	t.Helper()
	withRows := 0
	for n := range texts * 3 {
		g := newGenerator(o, seed<<32+n/3, seed<<40+n)
		text := g.query()
		variables := toJSON(t, g.variables)
		var decoded map[string]any
		require.NoError(t, json.Unmarshal([]byte(variables), &decoded))
		want := o.answer(t, text, decoded)
		require.JSONEq(t, rounded(want), rounded(c.data(text, variables)), "%s\n%s", text, variables)
		if strings.Contains(want, "__typename") {
			withRows++
		}
	}
	assert.Greater(t, withRows, int(texts), "too few answers hold a row")
}

func TestRandomQueriesAgreeWithGraphQLGo(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			rows := newDice(seed).library()
			c := newDatabase(t).deploy(rows, library()...).serve(query.Config{})
			agree(t, c, newOracle(t, c.api.SDL(false), rows), seed, 120)
		})
	}
}

func TestRandomQueriesAnswerAsIfOtherTenantsHadNoRows(t *testing.T) {
	t.Parallel()
	rows := newDice(7).library()
	c := newDatabase(t).deploy(rows, guardedLibrary()...).serve(query.Config{Auth: query.Auth{JWTSecret: secret}})
	// Both ask the same texts, so the second runs the first one's plans.
	for _, tenant := range []string{"acme", "zeta"} {
		own := contents{}
		for name := range rows {
			own[name] = keep(rows[name], func(r row) bool { return r["tenant"] == tenant })
		}
		agree(t, c.as(jwt.MapClaims{"tenant": tenant}), newOracle(t, c.api.SDL(false), own), 7, 50)
	}
}

type page struct {
	Edges []struct {
		Cursor string
		Node   row
	}
	PageInfo struct {
		HasNextPage, HasPreviousPage bool
		StartCursor, EndCursor       *string
	}
}

func (p page) nodes() (nodes []row) {
	for _, edge := range p.Edges {
		nodes = append(nodes, edge.Node)
	}
	return nodes
}

func pageOf(t testing.TB, data string) page {
	t.Helper()
	var answer struct{ Page page }
	require.NoError(t, json.Unmarshal([]byte(data), &answer))
	return answer.Page
}

// pager reads pages of one list, selecting only the key.
type pager struct {
	client
	text string
}

func (c client) pager(view *catalog.View, args row) pager {
	for _, name := range []string{"first", "after", "last", "before"} {
		args[name] = symbol("$" + name)
	}
	return pager{c, fmt.Sprintf(`query($first: Int, $after: String, $last: Int, $before: String) { page: %s%s {
		edges { cursor node { %s } } pageInfo { hasNextPage hasPreviousPage startCursor endCursor } } }`,
		view.Name, arguments(args), catalog.Camel(strings.Join(view.Key, " ")))}
}

func (p pager) read(variables row) page { return pageOf(p.t, p.data(p.text, toJSON(p.t, variables))) }

// walk follows cursors from one end to the other, and checks each page's flags against the total.
func (p pager) walk(size, total int, backward bool) (nodes []row) {
	p.t.Helper()
	var cursor *string
	for more := true; more; {
		seen := len(nodes)
		var behind bool
		if backward {
			got := p.read(row{"last": size, "before": cursor})
			nodes = append(got.nodes(), nodes...)
			cursor, more, behind = got.PageInfo.StartCursor, got.PageInfo.HasPreviousPage, got.PageInfo.HasNextPage
		} else {
			got := p.read(row{"first": size, "after": cursor})
			nodes = append(nodes, got.nodes()...)
			cursor, more, behind = got.PageInfo.EndCursor, got.PageInfo.HasNextPage, got.PageInfo.HasPreviousPage
		}
		require.Len(p.t, nodes, min(seen+size, total), p.text)
		require.Equal(p.t, []bool{seen > 0, len(nodes) < total}, []bool{behind, more}, p.text)
	}
	return nodes
}

func TestRandomPagingGivesEachRowOnce(t *testing.T) {
	t.Parallel()
	rows := newDice(3).library()
	c := newDatabase(t).deploy(rows, library()...).serve(query.Config{})
	o := newOracle(t, c.api.SDL(false), rows)
	for seed := range uint64(80) {
		g := &generator{dice: newDice(seed), oracle: o}
		v := g.view()
		args := row{"orderBy": g.order(&v.Object), "first": 1000}
		if g.oneIn(3) {
			args["where"] = g.filter(&v.Object, 2)
		}
		want := pageOf(t, o.answer(t, "{ page: "+v.Name+arguments(args)+" { edges { node { "+catalog.Camel(strings.Join(v.Key, " "))+" } } } }", nil)).nodes()
		p := c.pager(v, args)
		require.Equal(t, want, p.walk(1+g.IntN(6), len(want), false), p.text)
		require.Equal(t, want, p.walk(1+g.IntN(6), len(want), true), p.text)

		if all := p.read(row{"first": 1000}).Edges; len(all) > 1 {
			bounds := g.Perm(len(all))[:2]
			slices.Sort(bounds)
			between := p.read(row{pick(g.dice, "first", "last"): 1000, "after": all[bounds[0]].Cursor, "before": all[bounds[1]].Cursor})
			require.Equal(t, fmt.Sprint(want[bounds[0]+1:bounds[1]]), fmt.Sprint(between.nodes()), p.text)
		}
	}
}
