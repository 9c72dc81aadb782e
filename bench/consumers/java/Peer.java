import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.zaxxer.hikari.HikariDataSource;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Confluent Parallel Consumer in key order, with one JDBC statement per event. See crew.go for the protocol. */
public final class Peer {
    @JsonIgnoreProperties(ignoreUnknown = true)
    public record Event(String key, long seq, String type, long amount) {}

    private static final ObjectMapper JSON = new ObjectMapper();
    private static final ObjectReader EVENTS = JSON.readerFor(Event.class);

    private final JsonNode job, java;
    private final HikariDataSource pool = new HikariDataSource();
    private final AtomicLong first = new AtomicLong(), last = new AtomicLong();
    private int passes;

    private Peer(JsonNode job) {
        this.job = job;
        java = job.get("Java");
        pool.setJdbcUrl(java.get("URL").asText());
        pool.setUsername(java.get("User").asText());
        pool.setPassword(java.get("Password").asText());
        pool.setMaximumPoolSize(job.get("Pool").asInt());
        pool.addDataSourceProperty("prepareThreshold", "1");
    }

    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        var peer = new Peer(JSON.readTree(input.readLine()));
        peer.warmUp();
        // The clock starts at the first record, so one process can join after both stages.
        for (String stage : List.of("connected", "joined")) {
            send("Stage", stage);
            if (input.readLine() == null) {
                System.exit(1);
            }
        }
        int events = peer.job.get("Events").asInt();
        var left = new CountDownLatch(events);
        peer.consume(left);
        left.await();
        send("Done", events);
        input.readLine();
        send("Summary", Map.of("First", peer.first.get(), "Last", peer.last.get()));
        System.exit(0);
    }

    private static void send(String name, Object value) throws Exception {
        System.out.println(JSON.writeValueAsString(Map.of(name, value)));
    }

    /** Works through the topic, and empties the tables, until the JIT has had its time. */
    private void warmUp() throws Exception {
        long end = System.currentTimeMillis() + java.get("WarmUpMillis").asLong();
        do {
            var left = new CountDownLatch(job.get("Events").asInt());
            try (var consumer = consume(left)) {
                left.await();
            }
            try (var connection = pool.getConnection(); var statement = connection.createStatement()) {
                statement.execute("TRUNCATE entities, receipts");
            }
        } while (System.currentTimeMillis() < end);
        first.set(0);
    }

    private ParallelStreamProcessor<String, byte[]> consume(CountDownLatch left) {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", job.get("Kafka").asText(),
            "group.id", job.get("Group").asText() + "-" + passes++,
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false,
            "max.poll.records", 1000);
        var consumer = ParallelStreamProcessor.createEosStreamProcessor(ParallelConsumerOptions.<String, byte[]>builder()
            .consumer(new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer()))
            .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
            .maxConcurrency(java.get("Threads").asInt())
            .messageBufferSize(3000)
            .build());
        consumer.subscribe(List.of(job.get("Topic").asText()));
        consumer.poll(context -> {
            if (first.get() == 0) {
                first.compareAndSet(0, now());
            }
            try {
                apply(EVENTS.readValue(context.value()));
            } catch (Exception e) {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
            last.accumulateAndGet(now(), Math::max);
            left.countDown();
        });
        return consumer;
    }

    private void apply(Event e) throws Exception {
        long wait = java.get("WaitMillis").asLong();
        if (wait > 0) {
            Thread.sleep(wait);
        }
        JsonNode fused = java.get(e.seq() == 1 ? "Creates" : "Moves").get(e.type());
        try (var connection = pool.getConnection(); var statement = connection.prepareStatement(fused.get("SQL").asText())) {
            int place = 0;
            for (JsonNode parameter : fused.get("Parameters")) {
                switch (parameter.asInt()) {
                    case 1 -> statement.setString(++place, e.key());
                    case 2 -> statement.setLong(++place, e.seq());
                    default -> statement.setLong(++place, e.amount());
                }
            }
            if (statement.executeUpdate() != 1) {
                throw new IllegalStateException("out of order: " + e);
            }
        }
    }

    private static long now() {
        var now = Instant.now();
        return now.getEpochSecond() * 1_000_000_000 + now.getNano();
    }
}
