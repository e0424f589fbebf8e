// Package cli holds Viewfold's commands. A program that calls [Main] with its own projections has
// all the commands of `projector`.
package cli

import (
	"os"
	"runtime"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/views"
)

// While all of Go's threads decode, an answer from PostgreSQL goes unseen for up to 10 ms.
const leastThreads = 4

// Main runs the command that the process's arguments name, and exits. The projections are used
// together with any that --views names.
func Main(projections ...*views.Projection) {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < leastThreads {
		runtime.GOMAXPROCS(leastThreads)
	}
	execute(&cli.Command{
		Usage: "fold Kafka events into joined PostgreSQL views, exactly once",
		Description: examples(
			"projector dev",
			"projector run --views shop.yaml",
			"projector rebuild orders --views shop.yaml"),
		Commands: commands(projections),
	})
}

// commands lists the commands in the order of the help.
func commands(own definitions) []*cli.Command {
	return []*cli.Command{
		devCommand(own),
		initCommand(),
		checkCommand(own),
		explainCommand(own),
		runCommand(own),
		rebuildCommand(own),
		rollbackCommand(own),
		deployCommand(own),
		statusCommand(),
		verifyCommand(),
		deadLettersCommand(own),
		skipCommand(),
		removeCommand(),
		produceCommand(),
		relayCommand(),
		sagasCommand(),
		migrateCommand(),
	}
}
