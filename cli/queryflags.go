package cli

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"

	"github.com/urfave/cli/v3"
	"go.yaml.in/yaml/v3"

	"github.com/viewfold/viewfold/query"
)

// queryFlags are those that queryConfig and queryGuard read.
func queryFlags() []cli.Flag {
	const category = "Access"
	return []cli.Flag{
		&cli.StringFlag{Name: "listen", Local: true, Value: "127.0.0.1:8080", Usage: "`HOST:PORT` to serve on"},
		&cli.BoolFlag{Category: category, Local: true, Name: "public", Usage: "serve other machines with no authentication"},
		&cli.StringFlag{Category: category, Local: true, Name: "jwks-url", Usage: "`URL` of the keys that tokens are signed with; needs an issuer and an audience"},
		&cli.StringFlag{Category: category, Local: true, Name: "jwt-secret", Usage: "`SECRET` of 32 bytes or more that tokens are signed with; prefer the variable"},
		&cli.StringFlag{Category: category, Local: true, Name: "jwt-issuer", Usage: "the `ISSUER` that a token must name"},
		&cli.StringFlag{Category: category, Local: true, Name: "jwt-audience", Usage: "the `AUDIENCE` that a token must name"},
		&cli.StringFlag{Category: category, Local: true, Name: "api-keys", TakesFile: true, Usage: "YAML `FILE` with a list of {key, claims}"},
		&cli.StringSliceFlag{Category: category, Local: true, Name: "cors-origin", Usage: "`ORIGIN` whose pages may call the API, such as https://app.example.com"},
	}
}

// queryConfig leaves the database and the limits to its caller.
func queryConfig(cmd *cli.Command) (config query.Config, err error) {
	config = query.Config{Logger: slog.Default(), Auth: query.Auth{
		JWKSURL: cmd.String("jwks-url"), JWTSecret: cmd.String("jwt-secret"), Issuer: cmd.String("jwt-issuer"), Audience: cmd.String("jwt-audience"),
	}}
	for _, origin := range cmd.StringSlice("cors-origin") {
		if origin = strings.TrimSpace(origin); origin != "" {
			config.Origins = append(config.Origins, origin)
		}
	}
	if path := cmd.String("api-keys"); path != "" {
		if config.Auth.APIKeys, err = readAPIKeys(path); err != nil {
			return config, fmt.Errorf("--api-keys: %w", err)
		}
	}
	return config, nil
}

func limitFlags() []cli.Flag {
	const category = "Limits"
	count := func(name string, value int, usage string) cli.Flag {
		return &cli.IntFlag{Category: category, Local: true, Name: name, Value: value, Usage: usage}
	}
	d := query.DefaultLimits()
	return []cli.Flag{
		count("max-body-bytes", d.BodyBytes, "largest request or WebSocket message"),
		count("max-tokens", d.Tokens, "most tokens in a query"),
		count("max-depth", d.Depth, "deepest nesting of fields or filters"),
		count("max-aliases", d.Aliases, "most aliases in a query"),
		count("max-rows", d.Rows, "most rows that a query could return"),
		count("max-response-bytes", d.ResponseBytes, "largest answer"),
		count("max-subscriptions", d.Subscriptions, "most open subscriptions"),
		count("max-plans", d.Plans, "size of the plan cache"),
		&cli.DurationFlag{Category: category, Local: true, Name: "statement-timeout", Value: d.Statement, Usage: "longest time for a request's SQL"},
		&cli.DurationFlag{Category: category, Local: true, Name: "wait-timeout", Value: d.Wait, Usage: "longest wait for Viewfold-After"},
		&cli.DurationFlag{Category: category, Local: true, Name: "client-timeout", Value: d.SlowClient, Usage: "longest time for a client to send or take one message"},
	}
}

func queryLimits(cmd *cli.Command) query.Limits {
	return query.Limits{
		BodyBytes: cmd.Int("max-body-bytes"), Tokens: cmd.Int("max-tokens"), Depth: cmd.Int("max-depth"), Aliases: cmd.Int("max-aliases"),
		Rows: cmd.Int("max-rows"), ResponseBytes: cmd.Int("max-response-bytes"), Subscriptions: cmd.Int("max-subscriptions"), Plans: cmd.Int("max-plans"),
		Statement: cmd.Duration("statement-timeout"), Wait: cmd.Duration("wait-timeout"), SlowClient: cmd.Duration("client-timeout"),
	}
}

var yamlErrorLine = regexp.MustCompile(`line \d+: `)

// readAPIKeys repeats none of the file's text in its errors, as the YAML library's own would.
func readAPIKeys(path string) (map[string]map[string]any, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var entries []struct {
		Key    string
		Claims map[string]yaml.Node
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&entries); err != nil || len(entries) == 0 {
		return nil, fmt.Errorf("%s: %sexpected a list of entries such as `- {key: SECRET, claims: {tenant: acme}}`", path, yamlErrorLine.FindString(fmt.Sprint(err)))
	}
	keys := map[string]map[string]any{}
	for i, entry := range entries {
		if keys[entry.Key] != nil {
			return nil, fmt.Errorf("%s: entry %d repeats an earlier key", path, i+1)
		}
		keys[entry.Key] = map[string]any{}
		for name, node := range entry.Claims {
			// The library notices an anchor that holds its own alias, which claimOf would follow for ever.
			if node.Decode(new(any)) != nil {
				return nil, fmt.Errorf("%s: line %d: the claim %s cannot be read", path, node.Line, name)
			}
			keys[entry.Key][name] = claimOf(&node)
		}
	}
	return keys, nil
}

// claimOf keeps values as they are written, so that the tenant 007 is not the tenant 7.
func claimOf(node *yaml.Node) any {
	switch {
	case node.Kind == yaml.SequenceNode:
		var items []any
		for _, item := range node.Content {
			items = append(items, claimOf(item))
		}
		return items
	case node.Kind == yaml.MappingNode:
		fields := map[string]any{}
		for i := 0; i < len(node.Content); i += 2 {
			fields[node.Content[i].Value] = claimOf(node.Content[i+1])
		}
		return fields
	case node.Kind == yaml.AliasNode:
		return claimOf(node.Alias)
	case node.ShortTag() == "!!null":
		return nil
	}
	return node.Value
}
