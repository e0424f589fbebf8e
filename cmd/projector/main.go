// Command projector folds Kafka events into joined PostgreSQL views.
package main

import "github.com/viewfold/viewfold/cli"

func main() { cli.Main() }
