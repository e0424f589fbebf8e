package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views/versions"
)

// A gate is a registry with the shop's schemas, and no broker or database.
type gate struct {
	program
	url      string
	registry *schema.Registry
}

func newGate(t *testing.T, definitionEdits ...string) gate {
	t.Helper()
	g := gate{url: testenv.Registry(t)}
	var err error
	g.registry, err = schema.NewRegistry(schema.Config{URL: g.url})
	require.NoError(t, err)
	_, err = shop.NewTraffic(t.Context(), g.registry, shop.Options{})
	require.NoError(t, err)
	file := tempFile(t, "shop.yaml", strings.NewReplacer(definitionEdits...).Replace(shop.Definition("")))
	g.program = program{"SCHEMA_REGISTRY_URL=" + g.url, "VIEWFOLD_VIEWS=" + file}
	return g
}

func editedShopSchema(t *testing.T, name string, edits ...string) string {
	t.Helper()
	text, err := shop.Schemas.ReadFile("schemas/" + name + ".avsc")
	require.NoError(t, err)
	return strings.NewReplacer(edits...).Replace(string(text))
}

func TestCheckPassesTheShopWithTheRegistryAlone(t *testing.T) {
	t.Parallel()
	out := newGate(t).succeeds(t, "", "check", "--strict")
	assert.Equal(t, 3, strings.Count(out, ": ok\n"))
	assert.Contains(t, out, "expressions were not checked")
}

func TestCheckTriesEveryRegisteredVersion(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	for _, edit := range [][]string{{`"title"`, `"titel"`}, {`100`, `200`}} {
		_, err := g.registry.Register(t.Context(), shop.ProductsTopic+"-value", editedShopSchema(t, "product", edit...))
		require.NoError(t, err)
	}
	r := g.run(t, "", "check")
	t.Log(r.stdout)
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.stdout, "error: catalog.products-value, version 2: column products.name")
	assert.Equal(t, 1, strings.Count(r.stdout, "error:"))
	assert.Contains(t, r.stdout, "views that would break: orders\n")
}

func TestCheckNamesTheColumnsAndViewsThatAProposedSchemaBreaks(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	file := tempFile(t, "placed.avsc", "\ufeff"+editedShopSchema(t, "order-placed", `"customerId"`, `"buyerId"`, "\n", "\r\n"))
	r := g.run(t, "", "check", "--schema", file, "--json")
	assert.Equal(t, 1, r.code)
	var report struct {
		OK       bool
		Proposal versions.Proposal
		Problems []versions.Problem
	}
	require.NoError(t, json.Unmarshal([]byte(r.stdout), &report), r.stderr)
	assert.False(t, report.OK)
	assert.Equal(t, "orders.events-shop.orders.OrderPlaced", report.Proposal.Subject)
	require.Len(t, report.Problems, 1)
	assert.Equal(t, "orders.customer_id", report.Problems[0].Column)
	assert.Equal(t, []string{"orders", "customers"}, report.Problems[0].Views)
	assert.True(t, report.Problems[0].Proposed)

	g.succeeds(t, "", "check") // nothing was registered
}

func TestCheckPassesOnTheRegistrysVerdict(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	file := tempFile(t, "product.avsc", editedShopSchema(t, "product", `"int", "default": 100`, `"boolean"`))
	assert.Contains(t, g.succeeds(t, "", "check", "--schema", file), "registry: compatible with catalog.products-value, at the level BACKWARD")

	// The embedded registry takes every schema, so this one stands in for a registry that refuses.
	target, err := url.Parse(g.url)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("GET /", httputil.NewSingleHostReverseProxy(target))
	mux.HandleFunc("POST /compatibility/subjects/catalog.products-value/versions", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"is_compatible": false, "messages": ["TYPE_MISMATCH at grams"]}`)
	})
	strict := httptest.NewServer(mux)
	t.Cleanup(strict.Close)
	r := g.run(t, "", "check", "--schema", file, "--registry-url", strict.URL)
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.stdout, "registry: not compatible with catalog.products-value, at the level BACKWARD\n  TYPE_MISMATCH at grams")
	assert.Contains(t, r.stderr, "the registry would refuse")
}

func TestCheckNeedsTheTopicOfANewRecord(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	file := tempFile(t, "new.avsc", editedShopSchema(t, "order-paid", "OrderPaid", "OrderDelayed"))
	assert.Contains(t, g.fails(t, "", "check", "--schema", file), "name one with --topic")
	assert.Contains(t, g.fails(t, "", "check", "--schema", file, "--topic", "orders"), "no definition reads the topic orders")
	assert.Contains(t, g.succeeds(t, "", "check", "--schema", file, "--topic", shop.OrdersTopic),
		"orders.events-shop.orders.OrderDelayed would be a new subject")
	assert.Contains(t, g.fails(t, "", "check", "--schema", tempFile(t, "cut.avsc", `{"type": "rec`)), "cut.avsc: ")
}

func TestCheckFindsAMisspeltEvent(t *testing.T) {
	t.Parallel()
	r := newGate(t, "OrderPaid", "OrderPayed").run(t, "", "check")
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.stdout, `has the event "OrderPayed"`)
}

func TestCheckFailsOnAWarningOnlyIfStrict(t *testing.T) {
	t.Parallel()
	g := newGate(t, "catalog.products", "catalog.future")
	assert.Contains(t, g.succeeds(t, "", "check"), "warning: the registry has no schema for topic catalog.future")
	assert.Contains(t, g.fails(t, "", "check", "--strict"), "there are warnings")
}

func TestCheckTriesExpressionsOnAnEmptyDatabase(t *testing.T) {
	t.Parallel()
	database := testenv.EmptyDatabaseURL(t)
	assert.NotContains(t, newGate(t).succeeds(t, "", "check", "--database-url", database), "not checked")
	assert.Regexp(t, `shop.yaml:\d+: views.orders.fields.customer_name`, newGate(t, "customer.name", "customer.nme").fails(t, "", "check", "--database-url", database))
}
