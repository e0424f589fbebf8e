package query_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/query"
)

var withTokens = query.Config{Auth: query.Auth{JWTSecret: secret}}

func TestNoRouteShowsAnotherTenantsRows(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, withTokens)
	zeta, admin := c.as(jwt.MapClaims{"tenant": "zeta"}), c.as(jwt.MapClaims{"roles": []string{"reader", "admin"}})
	firstCursor := admin.pager(&library()[0].Views[0], row{}).read(row{"first": 1}).PageInfo.EndCursor
	for route, want := range map[string]string{
		`book(id: 1) { id }`:                                                    `null`,
		`books { nodes { id } edges { node { id } } }`:                          `{"nodes":[{"id":"4"}],"edges":[{"node":{"id":"4"}}]}`,
		`books(where: {or: [{id: {eq: 1}}, {not: {}}]}) { totalCount }`:         `{"totalCount":0}`,
		`books(search: "red") { totalCount }`:                                   `{"totalCount":0}`,
		`books { aggregate { sum { price } min { id } } }`:                      `{"aggregate":{"sum":{"price":"4.00"},"min":{"id":"4"}}}`,
		`books(first: 1) { pageInfo { hasNextPage } }`:                          `{"pageInfo":{"hasNextPage":false}}`,
		`books(after: "` + *firstCursor + `") { pageInfo { hasPreviousPage } }`: `{"pageInfo":{"hasPreviousPage":false}}`,
		`book(id: 4) { shelf { label } }`:                                       `{"shelf":null}`,
		`shelf(id: 2) { books { totalCount nodes { id } } }`:                    `{"books":{"totalCount":0,"nodes":[]}}`,
		`review(bookId: 1, reader: "zoe") { book { id } }`:                      `{"book":null}`,
		`books(where: {shelf: {label: {eq: "drinks"}}}) { totalCount }`:         `{"totalCount":0}`,
		`shelves(where: {books: {some: {id: {eq: 3}}}}) { totalCount }`:         `{"totalCount":0}`,
		`shelves(where: {books: {none: {}}}) { totalCount }`:                    `{"totalCount":1}`,
		`shelves(where: {books: {every: {id: {eq: 0}}}}) { totalCount }`:        `{"totalCount":1}`,
		`stock { titles }`: `null`,
	} {
		text, answer := "{ it: "+route+" }", `{"it":`+want+`}`
		assert.NotEqual(t, answer, admin.data(text), "the route must have something to hide")
		zeta.expect(answer, text)
		for _, subscribe := range transports {
			shared := subscribe(admin, "subscription"+text)
			shared.next()
			assert.Equal(t, answer, string(subscribe(zeta, "subscription"+text).next().Data))
		}
	}
	zeta.expect(`{"_entities":[null,{"title":"Zebra Tea"}]}`, entities, `{"r": [{"__typename": "Book", "id": 1}, {"__typename": "Book", "id": 4}]}`)
}

func TestTenantsWithOneSubscriptionEachSeeTheirOwnChanges(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, withTokens)
	const count = `subscription { books { totalCount } }`
	acme, zeta := overWebSocket(c.as(jwt.MapClaims{"tenant": "acme"}), count), overWebSocket(c.as(jwt.MapClaims{"tenant": "zeta"}), count)
	acme.expect(`{"books":{"totalCount":3}}`)
	zeta.expect(`{"books":{"totalCount":1}}`)
	db.commit(`DELETE FROM v1.books WHERE id = 1`)
	acme.expect(`{"books":{"totalCount":2}}`)
	db.commit(`DELETE FROM v1.books WHERE id = 4`)
	zeta.expect(`{"books":{"totalCount":0}}`)
}

func TestClaimsPickRows(t *testing.T) {
	t.Parallel()
	const url = "https://example.com/claims"
	notes := view("notes", "Note", "id", fields("id integer!, owner bigint?, teams text[], org text"))
	notes.Access = &catalog.Access{Alternatives: [][]catalog.Test{
		{{Field: "owner", Claim: "sub"}},
		{{Field: "teams", Claim: url + ".teams"}},
		{{Field: "org", Claim: "org.id"}, {Claim: "verified", Value: "true"}},
	}}
	c := newDatabase(t).deploy(contents{"notes": {
		{"id": 1, "owner": 1 << 53}, {"id": 2, "owner": 1<<53 + 1}, {"id": 3, "teams": []string{"red", "blue"}}, {"id": 4, "org": "a"}, {"id": 5, "org": ""}, {"id": 6},
	}}, alone(notes)).serve(withTokens)
	for _, test := range []struct {
		want   string
		claims jwt.MapClaims
	}{
		{"", row{}},
		{"", row{"sub": nil, "org": row{"id": nil}, "verified": true}},
		{"", row{"sub": "not a number", url: row{"teams": []string{}}}},
		{"", row{"org": row{"id": "a"}}},
		{"", row{"org": row{"id": row{}}, "verified": true}},
		{"", row{url: row{"teams": `x","red`}}},
		{"2", row{"sub": 1<<53 + 1}},
		{"1 2", row{"sub": []any{"9007199254740992", 1<<53 + 1, "x"}}},
		{"3", row{url: row{"teams": "red"}}},
		{"1 3", row{"sub": 1 << 53, url + ".teams": []string{"green", "blue"}}},
		{"4", row{"org": row{"id": "a"}, "verified": true}},
		{"5", row{"org.id": "", "org": row{"id": "a"}, "verified": true}},
	} {
		assert.Equal(t, test.want, c.as(test.claims).ids(`{ notes { nodes { id } } }`), test.claims)
	}
}

func TestOnlyPublicViewsNeedNoCredentials(t *testing.T) {
	t.Parallel()
	db, closed := serveFewBooks(t, withTokens)
	refused := closed.ask(`{ __schema { types { name } } }`)
	refused.failed(t, "UNAUTHENTICATED", "Authorization: Bearer")
	assert.Equal(t, 401, refused.status)

	projections := guardedLibrary()
	projections[0].Views[1].Access = &catalog.Access{Public: true}
	projections[1].Views[0].Access = nil
	c := db.deploy(fewBooks(), projections...).serve(withTokens)
	assert.Equal(t, "1 2", c.ids(`{ shelves { nodes { id } } }`))
	for _, text := range []string{firstBook, `{ shelf(id: 1) { books { totalCount } } }`, `{ shelves(where: {books: {some: {}}}) { totalCount } }`, `{ reviews { totalCount } }`} {
		c.as(row{}).data(text)
		c.refuses("UNAUTHENTICATED", "needs a bearer token or an API key", text)
	}
	c.as(row{}).expect(`{"reviews":{"totalCount":2}}`, `{ reviews { totalCount } }`)

	db.serve(query.Config{}).as(row{"roles": "admin"}).expect(`{"book":null}`, firstBook)
}

func TestAnAPIKeyCarriesItsClaims(t *testing.T) {
	t.Parallel()
	const key = "a key of sixteen or more"
	_, c := serveFewBooks(t, query.Config{Auth: query.Auth{APIKeys: map[string]map[string]any{key: {"tenant": "zeta"}}}})
	assert.Equal(t, "4", c.with("X-API-Key", key).ids(`{ books { nodes { id } } }`))
	assert.Equal(t, "4", c.with("Authorization", "bearer "+key).ids(`{ books { nodes { id } } }`))
	c.with("X-API-Key", key+"!").refuses("UNAUTHENTICATED", "not known", firstBook)
	c.with("Authorization", "Basic "+key).refuses("UNAUTHENTICATED", "Bearer TOKEN", firstBook)
}

func TestTokensAreCheckedAgainstTheJWKS(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	_, stranger, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	jwks := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "one", "x": %q}]}`, base64.RawURLEncoding.EncodeToString(public))
	}))
	defer jwks.Close()
	_, c := serveFewBooks(t, query.Config{Auth: query.Auth{JWKSURL: jwks.URL, Issuer: "login", Audience: "library"}})

	bearer := func(method jwt.SigningMethod, key any, claim string, value any) client {
		claims := jwt.MapClaims{"iss": "login", "aud": []string{"library"}, "exp": time.Now().Add(time.Hour).Unix(), "tenant": "zeta"}
		if claims[claim] = value; value == nil {
			delete(claims, claim)
		}
		token := jwt.NewWithClaims(method, claims)
		token.Header["kid"] = "one"
		text, err := token.SignedString(key)
		require.NoError(t, err)
		return c.with("Authorization", "Bearer "+text)
	}
	eddsa := jwt.SigningMethodEdDSA
	assert.Equal(t, "4", bearer(eddsa, private, "", nil).ids(`{ books { nodes { id } } }`))
	for _, test := range []struct {
		client
		words string
	}{
		{bearer(eddsa, private, "exp", time.Now().Add(-time.Minute).Unix()), "expired"},
		{bearer(eddsa, private, "nbf", time.Now().Add(time.Hour).Unix()), "not valid yet"},
		{bearer(eddsa, private, "exp", nil), "lacks exp"},
		{bearer(eddsa, private, "aud", nil), "lacks exp, iss or aud"},
		{bearer(eddsa, private, "iss", "other"), "invalid issuer"},
		{bearer(eddsa, private, "aud", "other"), "invalid audience"},
		{bearer(eddsa, stranger, "", nil), "cannot be verified"},
		{bearer(jwt.SigningMethodHS256, []byte(public), "", nil), "cannot be verified"},
		{bearer(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "", nil), "cannot be verified"},
		{c.with("Authorization", "Bearer words"), "malformed"},
	} {
		test.refuses("UNAUTHENTICATED", test.words, firstBook)
	}
}

func TestASubscriptionEndsWithItsToken(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, withTokens)
	// Tokens are good for five seconds past their time.
	c = c.as(row{"tenant": "acme", "exp": time.Now().Unix()})
	socket, events := overWebSocket(c, "subscription"+firstBook), overSSE(c, "subscription"+firstBook)
	socket.expect(`{"book":{"title":"Red Tea"}}`)
	events.expect(`{"book":{"title":"Red Tea"}}`)
	events.next().failed(t, "UNAUTHENTICATED", "expired")
	assert.Contains(t, socket.end(), "4403")
}
