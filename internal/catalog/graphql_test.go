package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/catalog"
)

func viewOf(name, typeName string, fields ...string) catalog.View {
	view := catalog.View{Name: name, Object: catalog.Object{Type: typeName}}
	for _, field := range fields {
		view.Fields = append(view.Fields, catalog.Field{Name: field})
	}
	return view
}

func TestCheckNamesWhatGraphQLCannotServe(t *testing.T) {
	t.Parallel()
	linked := viewOf("books", "Book", "shelf")
	linked.Links = []catalog.Link{{Name: "shelf"}}
	nested := viewOf("books", "Book", "id")
	nested.Fields = append(nested.Fields, catalog.Field{Name: "copies", Object: &catalog.Object{Type: "Copy", Fields: []catalog.Field{{Name: "or"}}}})
	hidden := viewOf("books", "Book", "id")
	hidden.Fields[0].Hidden = true

	for message, views := range map[string][]catalog.View{
		`field size_1_2 and field size_12 are both "size12"`:        {viewOf("books", "Book", "size_1_2", "size_12")},
		`the list field of view lib.sheep are both "sheep"`:         {viewOf("sheep", "Sheep", "id")},
		`field copies.or: the filter operator or and field or`:      {nested},
		`field shelf and link shelf`:                                {linked},
		`"größe" is not a valid GraphQL name`:                       {viewOf("books", "Book", "größe")},
		`a built-in type and the type of view lib.dates`:            {viewOf("dates", "Date", "id")},
		`generated for view lib.books and the type of view lib.rim`: {viewOf("books", "Book", "id"), viewOf("rim", "BookEdge", "id")},
		`needs a field that is not hidden`:                          {hidden},
	} {
		err := catalog.Projection{Name: "lib", Views: views}.Check()
		var nameErr *catalog.NameError
		require.ErrorAs(t, err, &nameErr, message)
		require.ErrorContains(t, err, message)
	}
	require.NoError(t, catalog.Projection{Views: []catalog.View{viewOf("books", "Book", "order", "end", "Title")}}.Check())
}

func TestARefusedViewTakesNoNames(t *testing.T) {
	t.Parallel()
	names := catalog.NewNamespace()
	require.NoError(t, names.Add("a", viewOf("books", "Book", "id")))
	require.Error(t, names.Add("b", viewOf("books", "Tome", "id")))
	require.NoError(t, names.Add("c", viewOf("tomes", "Tome", "id")))
}
