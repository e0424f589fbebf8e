package query_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/query"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

var update = flag.Bool("update", false, "write the golden files")

// runningShop is the example with the real projector, and some of its traffic applied.
type runningShop struct {
	*database
	env         projector.Env
	traffic     *shop.Traffic
	projections []*views.Projection
}

// newShop takes pairs of texts to replace in the definition.
func newShop(t *testing.T, edits ...string) *runningShop {
	t.Helper()
	file := filepath.Join(t.TempDir(), "shop.yaml")
	require.NoError(t, os.WriteFile(file, []byte(strings.NewReplacer(edits...).Replace(shop.Definition(""))), 0o600))
	s := &runningShop{database: newDatabase(t)}
	var err error
	s.projections, err = views.Load(file)
	require.NoError(t, err)

	s.env = projector.Env{DB: s.pool, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	s.env.Kafka, err = kafka.New(kafka.Config{Brokers: testenv.FakeKafka(t).ListenAddrs()})
	require.NoError(t, err)
	t.Cleanup(s.env.Kafka.Close)
	s.env.Registry, err = schema.NewRegistry(schema.Config{URL: testenv.Registry(t), DB: s.pool})
	require.NoError(t, err)
	require.NoError(t, shop.CreateTopics(t.Context(), s.env.Kafka, "", 2))
	s.traffic, err = shop.NewTraffic(t.Context(), s.env.Registry, shop.Options{})
	require.NoError(t, err)
	require.NoError(t, s.traffic.Send(t.Context(), s.env.Kafka, 1000))
	require.NoError(t, versions.Run(t.Context(), s.env, s.projections, versions.RunOptions{UntilCaughtUp: true}))
	return s
}

func (s *runningShop) startWorker() {
	ended := make(chan error)
	go func() { ended <- versions.Run(s.t.Context(), s.env, s.projections, versions.RunOptions{}) }()
	s.t.Cleanup(func() {
		if err := <-ended; err != nil {
			assert.ErrorIs(s.t, err, context.Canceled)
		}
	})
}

// examples gives the code blocks of one language in a page of the manual.
func examples(t *testing.T, page, language string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "docs", page))
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(t, blocks)
	return blocks
}

func TestTheShopsSchemaAndTheManualsQueries(t *testing.T) {
	t.Parallel()
	c := newShop(t).serve(query.Config{})
	const golden = "../testdata/graphql/shop.graphql"
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(c.api.SDL(false)), 0o600))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(want), c.api.SDL(false), "if the change is meant, run go test ./query -run TheShopsSchema -update")

	for _, text := range append(examples(t, "graphql.md", "graphql"), shop.Query) {
		answer := overSSE(c, text).next()
		assert.Empty(t, answer.Errors, text)
		assert.NotRegexp(t, `null|\[\]|"totalCount":0}}`, answer.body, text)
	}
}

func TestAReadOnlyRoleReadsItsWritesThroughRebuilds(t *testing.T) {
	t.Parallel()
	// With this no table takes OrderShipped, and a wait for its position must end all the same.
	s := newShop(t, "OrderShipped:", "#")
	s.exec(strings.ReplaceAll(examples(t, "access.md", "sql")[0], "api", "shop_api"))
	t.Cleanup(func() {
		_, err := s.pool.Exec(context.Background(), `DROP OWNED BY shop_api; DROP ROLE shop_api`)
		assert.NoError(t, err)
	})
	address, err := url.Parse(s.url)
	require.NoError(t, err)
	address.User = url.User("shop_api")
	config := patient
	config.DatabaseURL = address.String()
	c := s.serve(config)
	s.startWorker()

	const count = `{ orders { totalCount } }`
	during(t, 2, func(int) {
		for i := range 10 {
			records := s.traffic.Next(10)
			require.NoError(t, s.env.Kafka.Produce(t.Context(), records))
			for _, r := range keep(records, func(r kafka.Record) bool { return r.Topic == shop.OrdersTopic }) {
				event := fmt.Sprintf("%s:%d:%d", r.Topic, r.Partition, r.Offset)
				name, err := s.env.Registry.Name(t.Context(), r.Value)
				require.NoError(t, err)
				if i%2 == 0 && !strings.HasSuffix(name, "OrderShipped") {
					event = "event:" + string(r.Headers[0].Value)
				}
				found := c.after(event).ids(`{ order(id: ` + string(r.Key) + `) { id } }`)
				if strings.HasSuffix(name, "OrderPlaced") {
					assert.Equal(t, string(r.Key), found)
				}
			}
		}
		_, err := versions.Rebuild(t.Context(), s.env, "shop", s.projections, versions.RebuildOptions{})
		require.NoError(t, err)
	}, func() { assert.Regexp(t, `^{"data":{"orders":{"totalCount":\d{3}}}}$`, c.ask(count).body) })
}

func TestAccessAndSearchComeFromTheDefinition(t *testing.T) {
	t.Parallel()
	orders, customers, _ := strings.Cut(strings.TrimPrefix(examples(t, "access.md", "yaml")[0], "views:\n  orders:\n"), "  customers:\n")
	s := newShop(t, "    type: Order\n", "    type: Order\n    search: [customer_name, status]\n"+orders, "    type: Customer\n", "    type: Customer\n"+customers)
	c := s.serve(withTokens)
	customer := s.number(`SELECT customer_id FROM shop.orders WHERE id = 1`)
	const text = `{ orders { totalCount } paid: orders(search: "PAID") { totalCount } customers { totalCount } }`
	want := func(where string, customers int) string {
		return fmt.Sprintf(`{"orders":{"totalCount":%d},"paid":{"totalCount":%d},"customers":{"totalCount":%d}}`,
			s.number(`SELECT count(*) FROM shop.orders WHERE `+where), s.number(`SELECT count(*) FROM shop.orders WHERE status = 'paid' AND `+where), customers)
	}
	c.as(row{"sub": fmt.Sprint(customer), "email_verified": true}).expect(want(fmt.Sprint("customer_id = ", customer), 1), text)
	c.as(row{"roles": []string{"support"}}).expect(want("true", 0), text)
	c.as(row{}).expect(want("false", 0), text)
}
