package peers;

import com.fasterxml.jackson.core.io.JsonStringEncoder;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.List;
import org.apache.avro.generic.GenericRecord;

/** Reads the shop's events. */
final class Shop {
  private Shop() {}

  /** One item of an order. */
  record Line(int index, String sku, int quantity, BigDecimal price) {
    BigDecimal cost() {
      return price.multiply(BigDecimal.valueOf(quantity));
    }
  }

  static List<Line> lines(GenericRecord placed) {
    List<Line> lines = new ArrayList<>();
    for (Object element : (List<?>) placed.get("items")) {
      GenericRecord item = (GenericRecord) element;
      lines.add(new Line(
          lines.size(), item.get("sku").toString(), (Integer) item.get("quantity"), Avro.money(item.get("unitPrice"))));
    }
    return lines;
  }

  /** Returns null for a deleted customer. */
  static String customerName(GenericRecord change) {
    return change != null && change.get("after") instanceof GenericRecord row ? row.get("name").toString() : null;
  }

  /** Returns null for a tombstone. */
  static String productName(GenericRecord product) {
    return product == null ? null : ((GenericRecord) product.get("details")).get("title").toString();
  }

  /** Returns an element of the view's column items. */
  static String itemJson(String sku, String productName, int quantity, BigDecimal price) {
    return "{\"sku\":" + quote(sku) + ",\"product_name\":" + quote(productName)
        + ",\"quantity\":" + quantity + ",\"unit_price\":" + price + "}";
  }

  private static String quote(String text) {
    return text == null ? "null" : '"' + new String(JsonStringEncoder.getInstance().quoteAsString(text)) + '"';
  }
}
