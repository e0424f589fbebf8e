package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/cli/internal/draft"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

const jsonSchemaFile = "viewfold.schema.json"

func initCommand() *cli.Command {
	return &cli.Command{
		Name: "init", ArgsUsage: "TOPIC...",
		Usage: "write a first definition from the schemas of some topics",
		Description: "It reads the topics' schemas, and their first records to find the keys. Beside the definition\n" +
			"it writes " + jsonSchemaFile + ", which gives editors completion.\n\n" +
			examples("projector init --name shop crm.public.customers catalog.products orders.events", "projector init orders.events --output -"),
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "name", Value: "app", Usage: "`NAME` of the projection"},
			&cli.StringFlag{Name: "output", TakesFile: true, DefaultText: "NAME.yaml", Usage: "`FILE` to create, or - for standard output"},
			&cli.BoolFlag{Name: "json-schema", Usage: "only print the JSON Schema of definitions"},
		}, kafkaFlags(), registryFlags()),
		Action: initDefinition,
	}
}

func initDefinition(ctx context.Context, cmd *cli.Command) error {
	out := cmd.Root().Writer
	if cmd.Bool("json-schema") {
		_, err := fmt.Fprint(out, views.JSONSchema)
		return err
	}
	if cmd.NArg() == 0 {
		return usagef(cmd, "name at least one topic")
	}
	file, pointer := cmd.String("output"), jsonSchemaFile
	switch file {
	case "":
		file = cmd.String("name") + ".yaml"
	case "-":
		pointer = ""
	}
	text, err := draftDefinition(ctx, cmd, pointer)
	if err != nil {
		return err
	}
	if file == "-" {
		_, err := out.Write(text)
		return err
	}
	if err := createFile(file, text); err != nil {
		return err
	}
	schemaPath := filepath.Join(filepath.Dir(file), jsonSchemaFile)
	if err := os.WriteFile(schemaPath, []byte(views.JSONSchema), sourceFileMode); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Wrote %s, and %s for editors. Look over the keys, and then build it:\n  projector run --views %[1]s\n", file, schemaPath)
	return err
}

// draftDefinition holds its own draft to the checks that a worker would make.
func draftDefinition(ctx context.Context, cmd *cli.Command, jsonSchema string) (text []byte, err error) {
	env := projector.Env{Log: slog.Default()}
	if env.Registry, err = openRegistry(cmd, nil); err != nil {
		return nil, err
	}
	if env.Kafka, err = openKafka(cmd); err != nil {
		return nil, err
	}
	defer env.Kafka.Close()
	topics := cmd.Args().Slice()
	for i, topic := range topics {
		if slices.Index(topics, topic) < i {
			return nil, usagef(cmd, "the topic %s is named twice", topic)
		}
	}
	if text, err = draft.Write(ctx, env, cmd.String("name"), topics, jsonSchema); err != nil {
		return nil, err
	}
	projections, err := views.Parse("the draft", text)
	if mistake, ok := errors.AsType[*views.Mistake](err); ok && mistake.Path == "projection" {
		return nil, usagef(cmd, "--name: %s", mistake.Message)
	} else if err != nil {
		return nil, err
	}
	problems, err := versions.Check(ctx, env, projections[0], nil)
	for _, p := range problems {
		slog.Warn("the definition needs a change for this schema", "topic", p.Topic, "problem", p.Message)
	}
	return text, err
}

// sourceFileMode leaves it to the user's umask who may read a file that belongs in a repository.
const sourceFileMode = 0o666

func createFile(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, sourceFileMode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; name another file with --output", path)
	} else if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}
