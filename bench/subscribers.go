package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/retry"
)

const (
	eventsPerSecond = 500
	// subscriberEvents give the shop some 500 customers.
	subscriberEvents = 25_000
	patience         = time.Minute
	latestOrders     = `{ orders(%s orderBy: [{placedAt: DESC}], first: 5) { nodes { id placedAt status customerName total } } }`
)

type orderList struct {
	Orders struct {
		Nodes []struct {
			ID, Status, CustomerName, Total string
			PlacedAt                        time.Time
		}
	}
}

// subscriber follows one query on a WebSocket of its own.
type subscriber struct {
	selection string

	mu       sync.Mutex
	latest   *orderList
	messages int
	// delays holds, for each order that arrived, the time since its event was made.
	delays []time.Duration
}

func (t *trial) subscribers(ctx context.Context) error {
	traffic, definition, address, err := t.serveShop(ctx, subscriberEvents)
	if err != nil {
		return err
	}
	if _, err := t.listening(ctx, "projector", "run", "--views", definition); err != nil {
		return err
	}
	// The worker has joined its group once it has applied something.
	if err := errors.Join(traffic.Send(ctx, t.kafka, 100), t.awaitWorker(ctx, shop.Topics(t.prefix))); err != nil {
		return err
	}
	traffic.Now = time.Now
	rows, base := []string{"subscribers\tmessages\tp50 ms\tp99 ms\tp50 ratio"}, time.Duration(0)
	for _, n := range []int{2, t.size} {
		audience, err := t.broadcast(ctx, traffic, address, n)
		if err != nil {
			return err
		}
		var delays []time.Duration
		var messages int
		for _, s := range audience {
			delays, messages = append(delays, s.delays...), messages+s.messages
		}
		if len(delays) == 0 {
			return errors.New("no order reached a subscriber; give a longer --duration")
		}
		if base == 0 {
			base = median(delays)
		}
		rows = append(rows, fmt.Sprintf("%d\t%d\t%.0f\t%.0f\t%.2fx",
			n, messages, milliseconds(median(delays)), milliseconds(quantile(delays, 0.99)), float64(median(delays))/float64(base)))
	}
	fmt.Printf("Each subscriber ended on what its query gives. %d events/s; half follow all orders, and half a customer each.\n", eventsPerSecond)
	table(rows...)
	return nil
}

// broadcast runs the traffic with n subscribers, and checks what each is left with.
func (t *trial) broadcast(ctx context.Context, traffic *shop.Traffic, address string, n int) (audience []*subscriber, err error) {
	ctx, leave := context.WithCancel(ctx)
	listeners, ctx := errgroup.WithContext(ctx)
	defer func() {
		leave()
		err = errors.Join(listeners.Wait(), err)
	}()
	for i := range n {
		s := &subscriber{selection: fmt.Sprintf(latestOrders, "")}
		if i%2 == 1 {
			s.selection = fmt.Sprintf(latestOrders, fmt.Sprintf("where: {customerId: {eq: %d}},", 1+i/2))
		}
		audience = append(audience, s)
		listeners.Go(func() error {
			if err := s.listen(ctx, address); ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
	if err := settle(ctx, address, audience); err != nil {
		return nil, err
	}
	streaming, stop := context.WithTimeout(ctx, time.Duration(t.runs)*t.duration)
	defer stop()
	if err := errors.Join(traffic.Stream(streaming, t.kafka, eventsPerSecond), t.awaitWorker(ctx, shop.Topics(t.prefix))); err != nil {
		return nil, err
	}
	return audience, settle(ctx, address, audience)
}

// settle waits until each subscriber holds what a plain query gives.
func settle(ctx context.Context, address string, audience []*subscriber) error {
	for _, s := range audience {
		err := await(ctx, "a subscriber to "+s.selection+" to catch up", func() (bool, error) {
			want, err := ask[*orderList](ctx, address, request{Query: s.selection})
			s.mu.Lock()
			defer s.mu.Unlock()
			return reflect.DeepEqual(s.latest, want), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *subscriber) listen(ctx context.Context, address string) error {
	type message struct {
		ID      string          `json:"id,omitempty"`
		Type    string          `json:"type"`
		Payload json.RawMessage `json:"payload,omitempty"`
	}
	//nolint:bodyclose // the connection owns the response
	conn, _, err := websocket.Dial(ctx, "ws://"+address+"/graphql", &websocket.DialOptions{Subprotocols: []string{"graphql-transport-ws"}})
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	for err = wsjson.Write(ctx, conn, message{Type: "connection_init"}); err == nil; {
		var m message
		if err := wsjson.Read(ctx, conn, &m); err != nil {
			return err
		}
		switch m.Type {
		case "connection_ack":
			payload, _ := json.Marshal(request{Query: "subscription " + s.selection}) // It is a string.
			err = wsjson.Write(ctx, conn, message{"1", "subscribe", payload})
		case "ping":
			err = wsjson.Write(ctx, conn, message{Type: "pong"})
		case "next":
			err = s.receive(m.Payload)
		default:
			err = fmt.Errorf("a subscriber got %s: %s", m.Type, m.Payload)
		}
	}
	return err
}

func (s *subscriber) receive(payload []byte) error {
	var result struct{ Data *orderList }
	if json.Unmarshal(payload, &result) != nil || result.Data == nil {
		return fmt.Errorf("a subscriber got %s", payload)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest != nil {
		s.messages++
		known := s.latest.Orders.Nodes
		for _, order := range result.Data.Orders.Nodes {
			if len(known) == 0 || order.PlacedAt.After(known[0].PlacedAt) {
				s.delays = append(s.delays, time.Since(order.PlacedAt))
			}
		}
	}
	s.latest = result.Data
	return nil
}

// awaitWorker waits until the stored offsets have reached the ends of the topics.
func (t *trial) awaitWorker(ctx context.Context, topics []string) error {
	return await(ctx, "the worker to catch up", func() (bool, error) {
		var extents []kafka.Extent
		behind, err := selectOne[int64](ctx, t, "postgres", "SELECT -sum(next_offset)::bigint FROM viewfold.offsets")
		if err == nil {
			extents, err = t.kafka.Extents(ctx, topics)
		}
		for _, e := range extents {
			behind += e.End
		}
		return behind == 0, err
	})
}

func await(ctx context.Context, what string, done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < patience; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !retry.Sleep(ctx, 10*time.Millisecond) {
			return ctx.Err()
		}
	}
	return fmt.Errorf("waited %v for %s", patience, what)
}
