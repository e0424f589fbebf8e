package peers;

import java.math.BigDecimal;
import java.util.HashMap;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.functions.ScalarFunction;

/** The aggregate items(line, json): a JSON array in the order of the lines, which JSON_ARRAYAGG cannot promise. */
public final class Items extends AggregateFunction<String, Items.Lines> {
  private static final long serialVersionUID = 1;

  /** The accumulator. */
  public static final class Lines {
    public Map<Integer, String> json = new HashMap<>();
  }

  /** The function item(sku, name, quantity, price), which is cheaper than the tree that JSON_OBJECT builds. */
  public static final class Item extends ScalarFunction {
    private static final long serialVersionUID = 1;

    public String eval(String sku, String name, Integer quantity, @DataTypeHint("DECIMAL(10, 2)") BigDecimal price) {
      return Shop.itemJson(sku, name, quantity, price);
    }
  }

  @Override
  public Lines createAccumulator() {
    return new Lines();
  }

  public void accumulate(Lines lines, Integer line, String json) {
    lines.json.put(line, json);
  }

  public void retract(Lines lines, Integer line, String json) {
    lines.json.remove(line, json);
  }

  @Override
  public String getValue(Lines lines) {
    StringJoiner array = new StringJoiner(",", "[", "]");
    new TreeMap<>(lines.json).values().forEach(array::add);
    return array.toString();
  }
}
