package schema_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/viewfold/viewfold/schema"
)

func Example() {
	ctx, server := context.Background(), srfake.New()
	defer server.Close()
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	type Book struct {
		ISBN  string
		Price string `avro:"list_price"`
	}

	registry, err := schema.NewRegistry(schema.Config{URL: server.URL()})
	check(err)
	writer, err := registry.Register(ctx, "books-value", `{"type": "record", "name": "Book", "fields": [
		{"name": "isbn", "type": "string"},
		{"name": "listPrice", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}]}`)
	check(err)
	value, err := writer.Encode(Book{ISBN: "0-14-044913-1", Price: "12.5"})
	check(err)

	var book Book
	check(registry.Decode(ctx, value, &book))
	fmt.Println(book.ISBN, book.Price)
	// Output: 0-14-044913-1 12.50
}
