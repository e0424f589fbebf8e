package peers;

import java.math.BigDecimal;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.List;
import org.apache.avro.generic.GenericRecord;
import org.apache.kafka.common.serialization.Serde;

/** All that is known of an order: its own events, and the answers of the two joins. */
final class Order {
  static final List<String> COLUMNS =
      List.of("id", "status", "placed_at", "refunded", "customer_id", "customer_name", "total", "items");
  static final Serde<Order> SERDE = Wire.serde(Order::write, Order::new);

  private long id;
  private long customerId;
  private long placedAt;
  private String status;
  private String customerName;
  private BigDecimal refunded = BigDecimal.ZERO;
  private BigDecimal total = BigDecimal.ZERO;
  private String[] items = {};
  /** The ids of its events. An event that is sent twice has the same key both times. */
  private String seen = "";
  private boolean named;
  private boolean erased;

  Order() {}

  private Order(Wire in) {
    id = in.number();
    customerId = in.number();
    placedAt = in.number();
    status = in.text();
    customerName = in.text();
    refunded = in.money();
    total = in.money();
    seen = in.text();
    named = in.number() != 0;
    erased = in.number() != 0;
    items = new String[(int) in.number()];
    Arrays.setAll(items, i -> in.text());
  }

  private void write(Wire out) {
    out.number(id).number(customerId).number(placedAt).text(status).text(customerName).money(refunded).money(total)
        .text(seen).number(named ? 1 : 0).number(erased ? 1 : 0).number(items.length);
    for (String item : items) {
      out.text(item);
    }
  }

  Order apply(String eventId, GenericRecord event) {
    if (seen.contains(eventId)) {
      return this;
    }
    seen += eventId;
    switch (event.getSchema().getName()) {
      case "OrderPlaced" -> place(event);
      case "OrderPaid" -> status = "paid";
      case "OrderShipped" -> status = "shipped";
      case "OrderRefunded" -> refunded = refunded.add(Avro.money(event.get("amount")));
      case "OrderErased" -> erased = true;
      default -> throw new IllegalArgumentException("unknown event " + event.getSchema().getName());
    }
    return this;
  }

  private void place(GenericRecord event) {
    id = (Long) event.get("orderId");
    customerId = (Long) event.get("customerId");
    placedAt = (Long) event.get("placedAt");
    status = "placed";
    List<Shop.Line> lines = Shop.lines(event);
    total = lines.stream().map(Shop.Line::cost).reduce(BigDecimal.ZERO, BigDecimal::add);
    items = Arrays.copyOf(items, lines.size());
  }

  Order name(String name) {
    customerName = name;
    named = true;
    return this;
  }

  Order item(int index, String json) {
    items = Arrays.copyOf(items, Math.max(items.length, index + 1));
    items[index] = json;
    return this;
  }

  /** Until both joins have answered, a write would be wasted. */
  boolean complete() {
    return status != null && named && !Arrays.asList(items).contains(null);
  }

  /** Returns the values of {@link #COLUMNS}, or null once the order is erased. */
  Object[] row() {
    return erased ? null : new Object[] {
      id, status, Instant.ofEpochMilli(placedAt).atOffset(ZoneOffset.UTC), refunded, customerId, customerName, total,
      "[" + String.join(",", items) + "]",
    };
  }
}
