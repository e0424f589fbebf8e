package handlers_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/examples/shop/handlers"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/viewtest"
)

func afterTraffic(t *testing.T, define func(prefix string) (*views.Projection, error)) *viewtest.Tester {
	p, err := define("")
	require.NoError(t, err)
	v := viewtest.New(t, p)
	traffic, err := shop.NewTraffic(t.Context(), v.Registry, shop.Options{Seed: 1})
	require.NoError(t, err)
	for range 10 {
		var events []viewtest.Event
		for _, r := range traffic.Next(400) {
			e := viewtest.Event{Topic: r.Topic, Key: string(r.Key), Value: r.Value, Headers: map[string]string{}}
			for _, h := range r.Headers {
				e.Headers[h.Key] = string(h.Value)
			}
			events = append(events, e)
		}
		v.Send(events...)
	}
	return v
}

func TestHandlersGiveTheViewsThatYAMLGives(t *testing.T) {
	code, yaml := afterTraffic(t, handlers.Projection), afterTraffic(t, shop.Projection)
	assert.Contains(t, yaml.View("orders"), `"status": "shipped"`)
	assert.Equal(t, yaml.View("orders"), code.View("orders"))
	assert.Equal(t, yaml.View("customers"), code.View("customers"))
	assert.Equal(t, yaml.Table("order_items"), code.Table("order_items"))
	code.Check()
}
