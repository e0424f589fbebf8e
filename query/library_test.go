package query_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/catalog"
)

// fields reads "name type" pairs. A type that ends in ! is NOT NULL, and one that ends in ? is hidden.
func fields(list string, more ...catalog.Field) (result []catalog.Field) {
	for pair := range strings.SplitSeq(list, ", ") {
		name, sqlType, _ := strings.Cut(pair, " ")
		result = append(result, catalog.Field{
			Name: name, Type: strings.TrimRight(sqlType, "!?"), NotNull: strings.Contains(sqlType, "!"), Hidden: strings.Contains(sqlType, "?"),
		})
	}
	return append(result, more...)
}

func nested(name, typeName string, list bool, of []catalog.Field) catalog.Field {
	return catalog.Field{Name: name, List: list, NotNull: list, Object: &catalog.Object{Type: typeName, Fields: of}}
}

func view(name, typeName, key string, of []catalog.Field, links ...catalog.Link) catalog.View {
	return catalog.View{Name: name, Object: catalog.Object{Type: typeName, Fields: of}, Key: strings.Fields(key), Links: links}
}

func link(name, target, there, here string) catalog.Link {
	projection, view, _ := strings.Cut(target, ".")
	return catalog.Link{Name: name, Projection: projection, View: view, Match: map[string]string{there: here}}
}

func alone(v catalog.View) catalog.Projection {
	return catalog.Projection{Name: "test", Views: []catalog.View{v}}
}

// library has nested lists, an object, an array, hidden fields, keys of two fields, keys that may
// be NULL, and links within and between projections.
func library() []catalog.Projection {
	books := view("books", "Book", "id",
		fields("id bigint!, tenant text?, title text, shelf_id integer, price numeric, weight double precision, in_print boolean, added_at timestamptz, tags text[]",
			nested("copies", "Copy", true, fields("barcode text, tenant text?, grade integer", nested("loans", "Loan", true, fields("reader text, days integer")))),
			nested("cover", "Cover", false, fields("color text, pages integer"))),
		link("shelf", "library.shelves", "id", "shelf_id"), link("reviews", "opinions.reviews", "book_id", "id"))
	books.Search, books.Description, books.Fields[2].Description = []string{"title"}, "A book, with its copies.", `As on the "spine".`
	return []catalog.Projection{
		{Name: "library", Topics: []catalog.Topic{{Name: "books", EventIDs: true}, {Name: "shelves"}}, Views: []catalog.View{
			books,
			view("shelves", "Shelf", "id", fields("id integer!, tenant text?, label text, floor smallint"), link("books", "library.books", "shelf_id", "id")),
			view("stocks", "Stock", "shelf_id in_print", fields("shelf_id integer, in_print boolean, tenant text?, titles bigint")),
		}},
		{Name: "opinions", Topics: []catalog.Topic{{Name: "reviews", EventIDs: true}}, Views: []catalog.View{
			view("reviews", "Review", "book_id reader", fields("book_id bigint!, reader text!, tenant text?, stars integer"), link("book", "library.books", "id", "book_id")),
		}},
	}
}

// guardedLibrary shows each row to its tenant, and all rows to admins.
func guardedLibrary() []catalog.Projection {
	projections := library()
	for _, p := range projections {
		for i := range p.Views {
			p.Views[i].Access = &catalog.Access{Alternatives: [][]catalog.Test{{{Field: "tenant", Claim: "tenant"}}, {{Claim: "roles", Value: "admin"}}}}
		}
	}
	return projections
}

// fewBooks is small enough to write answers by hand. Book 4 is another tenant's, on acme's shelf.
func fewBooks() contents {
	none := []row{}
	return contents{
		"books": {
			{"id": 1, "tenant": "acme", "title": "Red Tea", "shelf_id": 1, "price": "2.50", "tags": []string{"food", "red"}, "cover": row{"color": "red", "pages": 90},
				"copies": []row{{"barcode": "a1", "grade": 5, "loans": []row{{"reader": "ann", "days": 3}}}, {"barcode": "a2", "grade": 2, "loans": none}}},
			{"id": 2, "tenant": "acme", "title": "Green Tea", "shelf_id": 1, "copies": none},
			{"id": 3, "tenant": "acme", "title": "100% Rye", "shelf_id": 2, "price": "9.00", "copies": none},
			{"id": 4, "tenant": "zeta", "title": "Zebra Tea", "shelf_id": 1, "price": "4.00", "copies": none},
		},
		"shelves": {{"id": 1, "tenant": "acme", "label": "drinks"}, {"id": 2, "tenant": "zeta", "label": "grains"}},
		"stocks":  {{"shelf_id": 1, "in_print": true, "tenant": "acme", "titles": 3}, {"tenant": "acme", "titles": 1}},
		"reviews": {{"book_id": 1, "reader": "ann", "tenant": "acme", "stars": 4}, {"book_id": 1, "reader": "zoe", "tenant": "zeta", "stars": 1}},
	}
}

// dice draws from few values, so that rows tie and filters match.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

func several[T any](d dice, most int, draw func() T) []T {
	items := make([]T, d.IntN(most+1))
	for i := range items {
		items[i] = draw()
	}
	return items
}

func (d dice) scalar(sqlType string) any {
	switch sqlType {
	case "text":
		return pick(d, "ash", "ashen", "birch", "elm", "oak")
	case "boolean":
		return d.oneIn(2)
	case "bigint":
		return strconv.Itoa(1<<53 + d.IntN(60))
	case "numeric":
		return pick(d, "-1.50", "0.00", "2.25", "10.00", "12345.75")
	case "double precision":
		return float64(d.IntN(6)) / 4
	case "timestamptz":
		return fmt.Sprintf("2026-01-0%dT00:00:00.00000%dZ", 1+d.IntN(2), 1+d.IntN(2))
	case "text[]":
		return several(d, 3, func() any { return d.scalar("text") })
	}
	return d.IntN(8)
}

func (d dice) row(object *catalog.Object) row {
	r := row{}
	for _, f := range object.Fields {
		switch {
		case f.Name == "tenant":
			r[f.Name] = pick(d, "acme", "zeta")
		case f.List:
			r[f.Name] = several(d, 3, func() row { return d.row(f.Object) })
		case !f.NotNull && d.oneIn(4):
			r[f.Name] = nil
		case f.Object != nil:
			r[f.Name] = d.row(f.Object)
		default:
			r[f.Name] = d.scalar(f.Type)
		}
	}
	return r
}

func (d dice) library() contents {
	result := contents{}
	for _, p := range library() {
		for _, v := range p.Views {
			byKey := map[string]row{}
			for range pick(d, 30, 60) {
				r := d.row(&v.Object)
				byKey[fmt.Sprint(r[v.Key[0]], " ", r[v.Key[len(v.Key)-1]])] = r
			}
			for _, key := range slices.Sorted(maps.Keys(byKey)) {
				result[v.Name] = append(result[v.Name], byKey[key])
			}
			rows := result[v.Name]
			d.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		}
	}
	return result
}
