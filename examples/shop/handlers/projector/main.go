// Command projector has all of Viewfold's commands, with the shop's Go handlers built in.
// SHOP_TOPIC_PREFIX goes before the names of the topics.
package main

import (
	"log"
	"os"

	"github.com/viewfold/viewfold/cli"
	"github.com/viewfold/viewfold/examples/shop/handlers"
)

func main() {
	shop, err := handlers.Projection(os.Getenv("SHOP_TOPIC_PREFIX"))
	if err != nil {
		log.Fatal(err)
	}
	cli.Main(shop)
}
