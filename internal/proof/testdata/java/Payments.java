package proof;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.apache.avro.Schema;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Payments BROKERS REGISTRY sends transactions until its input closes, with each codec in turn, and aborts one
 * in four. It then prints each account's committed sum. Any failure ends it, since the sums would be in doubt.
 */
final class Payments {
  private static final Schema PAID = SchemaBuilder.record("Paid").fields().requiredLong("cents").requiredString("note").endRecord();

  private Payments() {}

  public static void main(String[] args) throws InterruptedException {
    Thread input = new Thread(Payments::awaitEndOfInput);
    input.setDaemon(true);
    input.start();
    List<KafkaProducer<String, byte[]>> producers = new ArrayList<>();
    for (String codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
      Map<String, Object> settings =
          Map.of(
              "bootstrap.servers", args[0], "compression.type", codec, "transactional.id", "payments-" + codec,
              "transaction.timeout.ms", 300_000, "delivery.timeout.ms", 240_000, "max.block.ms", 240_000);
      producers.add(new KafkaProducer<>(settings, new StringSerializer(), new ByteArraySerializer()));
    }
    producers.forEach(KafkaProducer::initTransactions);
    Registry registry = new Registry(args[1]);
    Random random = new Random(1);
    Map<String, Long> sums = new HashMap<>();
    while (input.isAlive()) {
      // All five transactions are open at once, so that their records interleave.
      List<Map<String, Long>> open = new ArrayList<>();
      for (KafkaProducer<String, byte[]> producer : producers) {
        producer.beginTransaction();
        Map<String, Long> sent = new HashMap<>();
        for (int i = 0; i < 40; i++) {
          String account = "a" + random.nextInt(100);
          long cents = 1 + random.nextInt(1_000_000);
          Object paid = new GenericRecordBuilder(PAID).set("cents", cents).set("note", "thanks ".repeat(i)).build();
          producer.send(new ProducerRecord<>("payments", account, registry.serialize("payments-value", PAID, paid)));
          sent.merge(account, cents, Long::sum);
        }
        open.add(sent);
      }
      producers.forEach(KafkaProducer::flush);
      for (int i = 0; i < producers.size(); i++) {
        if (random.nextInt(4) == 0) {
          producers.get(i).abortTransaction();
        } else {
          producers.get(i).commitTransaction();
          open.get(i).forEach((account, cents) -> sums.merge(account, cents, Long::sum));
        }
      }
      Thread.sleep(100);
    }
    producers.forEach(KafkaProducer::close);
    sums.forEach((account, cents) -> System.out.println(account + " " + cents));
  }

  private static void awaitEndOfInput() {
    try {
      System.in.readAllBytes();
    } catch (IOException e) {
      throw new IllegalStateException(e);
    }
  }
}
