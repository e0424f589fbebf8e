// Command query-api serves a database's live views over GraphQL.
package main

import "github.com/viewfold/viewfold/cli"

func main() { cli.QueryAPI() }
