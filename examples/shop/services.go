package shop

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/schema"
)

var (
	firstNames = strings.Fields("Ada Björn Chidi Dana Emeka Farah Goran Hana Iñigo Jun Kofi Leila Mateo Noor Olga Priya Quinn Rosa Sven Tomoko")
	lastNames  = strings.Fields("Abara Berg Costa Dubois Eze Fischer García Haddad Ito Jensen Kowalski Li Moreau Novák O'Brien Patel Rossi Silva Tanaka Usman")
	tiers      = []string{"basic", "basic", "basic", "silver", "silver", "gold"}
	goods      = strings.Fields("tea coffee cocoa honey jam biscuits almonds olives pepper saffron")
	qualities  = strings.Fields("Organic Smoked Wild Classic Golden Highland Spiced Dark Island Winter")
	methods    = []string{"card", "transfer", "voucher"}
	carriers   = []string{"post", "courier", "bicycle"}
)

func (t *Traffic) pick(from []string) string { return from[t.random.IntN(len(from))] }

// emit queues a record. A nil value is a tombstone.
func (t *Traffic) emit(topic string, key []byte, w *schema.Writer, value any, headers ...kafka.Header) {
	r := kafka.Record{Topic: t.Prefix + topic, Key: key, Headers: headers}
	if value != nil {
		r.Value = t.encode(w, value)
	}
	t.queue = append(t.queue, r)
}

func (t *Traffic) encode(w *schema.Writer, value any) []byte {
	encoded, err := w.Encode(value)
	if err != nil {
		panic(err) // The schemas and the values are both this package's.
	}
	return encoded
}

// The customer service publishes its table's changes through Debezium.

func (t *Traffic) saveCustomer(id int64, op string) {
	type row struct {
		ID                int64
		Name, Email, Tier string
	}
	after := row{id, t.pick(firstNames) + " " + t.pick(lastNames), fmt.Sprintf("customer%d@example.com", id), t.pick(tiers)}
	t.emit(CustomersTopic, t.encode(t.customerKey, struct{ ID int64 }{id}), t.customer,
		map[string]any{"after": after, "op": op, "ts_ms": t.now().UnixMilli()})
}

func (t *Traffic) signUp() {
	t.customers++
	t.saveCustomer(t.customers, "c")
}

func (t *Traffic) anyCustomer() int64 { return 1 + t.random.Int64N(t.customers) }

// The catalog publishes each product's latest state.

func sku(product int) string {
	return goods[product%len(goods)] + "-" + strconv.Itoa(1+product/len(goods))
}

func price(product int) string { return money(199 + product*37%4800) }

func money(cents int) string { return fmt.Sprintf("%d.%02d", cents/100, cents%100) }

func (t *Traffic) saveProduct(product int) {
	grams := 50 * (1 + t.random.IntN(20))
	title := fmt.Sprintf("%s %s, %d g", t.pick(qualities), goods[product%len(goods)], grams)
	t.emit(ProductsTopic, []byte(sku(product)), t.product,
		map[string]any{"sku": sku(product), "details": map[string]any{"title": title, "grams": grams}})
}

func (t *Traffic) dropProduct(product int) { t.emit(ProductsTopic, []byte(sku(product)), nil, nil) }

// The order service publishes domain events through an outbox, which sends some of them twice.

func (t *Traffic) orderEvent(order int64, w *schema.Writer, event any) {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:], t.random.Uint64())
	binary.BigEndian.PutUint64(id[8:], t.random.Uint64())
	t.emit(OrdersTopic, strconv.AppendInt(nil, order, 10), w, event, kafka.Header{Key: "id", Value: []byte(id.String())})
	if t.oneIn(200) {
		t.queue = append(t.queue, t.queue[len(t.queue)-1])
	}
}

func (t *Traffic) placeOrder() int64 {
	type item struct {
		SKU       string
		Quantity  int
		UnitPrice string
	}
	items := make([]item, 1+t.random.IntN(5))
	for i := range items {
		product := t.random.IntN(t.Products)
		items[i] = item{sku(product), 1 + t.random.IntN(4), price(product)}
	}
	t.orders++
	t.orderEvent(t.orders, t.placed, struct {
		OrderID, CustomerID int64
		PlacedAt            time.Time
		Items               []item
	}{t.orders, t.anyCustomer(), t.now(), items})
	return t.orders
}

func (t *Traffic) pay(order int64) {
	t.orderEvent(order, t.paid, map[string]any{"orderId": order, "method": t.pick(methods)})
}

func (t *Traffic) ship(order int64) {
	t.orderEvent(order, t.shipped, map[string]any{"orderId": order, "carrier": t.pick(carriers)})
}

func (t *Traffic) refund(order int64) {
	t.orderEvent(order, t.refunded, map[string]any{"orderId": order, "amount": money(1 + t.random.IntN(99))})
}

func (t *Traffic) erase(order int64) { t.orderEvent(order, t.erased, map[string]any{"orderId": order}) }
