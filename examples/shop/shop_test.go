package shop_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

func newRegistry(t *testing.T) *schema.Registry {
	t.Helper()
	registry, err := schema.NewRegistry(schema.Config{URL: testenv.Registry(t)})
	require.NoError(t, err)
	return registry
}

func newTraffic(t *testing.T, registry *schema.Registry, options shop.Options) *shop.Traffic {
	t.Helper()
	traffic, err := shop.NewTraffic(t.Context(), registry, options)
	require.NoError(t, err)
	return traffic
}

func TestTheSeedAloneDecidesTheRecords(t *testing.T) {
	registry := newRegistry(t)
	whole := newTraffic(t, registry, shop.Options{Seed: 1}).Next(1000)
	pieces := newTraffic(t, registry, shop.Options{Seed: 1})
	assert.Equal(t, whole, append(pieces.Next(333), pieces.Next(667)...))
	assert.NotEqual(t, whole, newTraffic(t, registry, shop.Options{Seed: 2}).Next(1000))
}

func TestEachOrderLivesInOrderAndSomeEventsComeTwice(t *testing.T) {
	registry := newRegistry(t)
	follows := map[string][]string{
		"OrderPlaced": {""}, "OrderPaid": {"OrderPlaced"}, "OrderShipped": {"OrderPaid"},
		"OrderRefunded": {"OrderShipped", "OrderRefunded"}, "OrderErased": {"OrderShipped", "OrderRefunded"},
	}
	last, ids, counts := map[string]string{}, map[string]bool{}, map[string]int{}
	for _, r := range newTraffic(t, registry, shop.Options{}).Next(10_000) {
		if r.Topic != shop.OrdersTopic {
			continue
		}
		id := string(r.Headers[0].Value)
		if ids[id] {
			counts["duplicate"]++
			continue
		}
		name, err := registry.Name(t.Context(), r.Value)
		require.NoError(t, err)
		require.Contains(t, follows[name], last[string(r.Key)], name)
		last[string(r.Key)], ids[id] = name, true
		counts[name]++
	}
	assert.Len(t, counts, len(follows)+1)
}

func TestAPrefixReachesTheDefinitionAndTheRecords(t *testing.T) {
	p, err := shop.Projection("x.")
	require.NoError(t, err)
	for _, table := range p.Tables {
		assert.Subset(t, shop.Topics("x."), table.Topic)
	}
	for _, r := range newTraffic(t, newRegistry(t), shop.Options{Prefix: "x."}).Next(200) {
		assert.Contains(t, shop.Topics("x."), r.Topic)
	}
}

func TestAShopThatIsOpenedAgainGoesOn(t *testing.T) {
	registry := newRegistry(t)
	client, err := kafka.New(kafka.Config{Brokers: testenv.FakeKafka(t).ListenAddrs()})
	require.NoError(t, err)
	defer client.Close()
	first, err := shop.Open(t.Context(), client, registry)
	require.NoError(t, err)
	require.NoError(t, first.Send(t.Context(), client, 77))
	second, err := shop.Open(t.Context(), client, registry)
	require.NoError(t, err)
	for range 10 {
		a, b := first.Next(1)[0], second.Next(1)[0]
		assert.Equal(t, a.Key, b.Key)
		assert.Equal(t, a.Headers, b.Headers)
	}
}
