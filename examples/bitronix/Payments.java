import bitronix.tm.BitronixTransactionManager;
import bitronix.tm.TransactionManagerServices;
import bitronix.tm.resource.jdbc.PoolingDataSource;
import com.google.gson.Gson;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.Map;
import java.util.concurrent.Executors;

/** A payment as one XA transaction, which Bitronix prepares and commits in both databases. */
public class Payments {
    static class Params { int account, wallet, amount; }
    static class Operation { String id; Params params; }

    static final Gson JSON = new Gson();
    static PoolingDataSource ledger, wallets;
    static BitronixTransactionManager manager;

    public static void main(String[] arguments) throws IOException {
        // Recovery finds its branches by the server id and the pools' names, and their outcomes in the journal.
        TransactionManagerServices.getConfiguration()
            .setServerId(env("STORE_LEDGER_DATABASE"))
            .setLogPart1Filename(env("STATE_DIR") + "/part1.tlog")
            .setLogPart2Filename(env("STATE_DIR") + "/part2.tlog")
            .setBackgroundRecoveryIntervalSeconds(1)
            .setDisableJmx(true);
        ledger = pool("LEDGER", "org.postgresql.xa.PGXADataSource", "postgresql", "options=-c%20lock_timeout=1s");
        wallets = pool("WALLETS", "org.mariadb.jdbc.MariaDbDataSource", "mariadb",
            "allowPublicKeyRetrieval=true&sessionVariables=innodb_lock_wait_timeout=1");
        manager = TransactionManagerServices.getTransactionManager();

        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(env("PORT"))), 1024);
        server.createContext("/health", exchange -> answer(exchange, Map.of()));
        server.createContext("/operations", exchange -> {
            var body = new InputStreamReader(exchange.getRequestBody(), StandardCharsets.UTF_8);
            answer(exchange, pay(JSON.fromJson(body, Operation.class)));
        });
        server.setExecutor(Executors.newFixedThreadPool(32));
        server.start();
    }

    static Map<String, String> pay(Operation payment) {
        try {
            manager.begin();
            String refusal;
            try {
                refusal = move(payment.id, payment.params);
            } catch (SQLException | RuntimeException failure) {
                manager.rollback();
                return Map.of("outcome", "aborted", "reason", failure.toString());
            }
            if (refusal != null) {
                manager.rollback();
                return Map.of("outcome", "rejected", "reason", refusal);
            }
            manager.commit();
            return Map.of("outcome", "committed");
        } catch (Exception failure) {
            return Map.of("outcome", "unknown", "reason", failure.toString());
        }
    }

    /** Returns why the payment is refused, or null. */
    static String move(String id, Params p) throws SQLException {
        try (Connection from = ledger.getConnection(); Connection to = wallets.getConnection()) {
            run(from, "INSERT INTO debit VALUES (?, ?)", id, p.amount);
            String debit = "UPDATE account SET balance = balance - ? WHERE id = ? AND balance >= ?";
            if (run(from, debit, p.amount, p.account, p.amount) == 0) return "not enough money";
            run(to, "INSERT INTO credit VALUES (?, ?)", id, p.amount);
            String credit = "UPDATE wallet SET balance = balance + ? WHERE id = ? AND NOT frozen";
            return run(to, credit, p.amount, p.wallet) == 0 ? "the wallet is frozen" : null;
        }
    }

    static int run(Connection connection, String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int n = 0; n < values.length; n++) statement.setObject(n + 1, values[n]);
            return statement.executeUpdate();
        }
    }

    static PoolingDataSource pool(String store, String driver, String scheme, String options) {
        String at = "STORE_" + store + "_";
        PoolingDataSource pool = new PoolingDataSource();
        pool.setUniqueName(store);
        pool.setClassName(driver);
        pool.setMinPoolSize(2);
        pool.setMaxPoolSize(32);
        pool.setEnableJdbc4ConnectionTest(true);
        pool.getDriverProperties().putAll(Map.of(
            "url", "jdbc:" + scheme + "://" + env(at + "HOST") + ":" + env(at + "PORT") + "/" + env(at + "DATABASE") + "?" + options,
            "user", env(at + "USER"),
            "password", env(at + "PASSWORD")));
        pool.init();
        return pool;
    }

    static void answer(HttpExchange exchange, Map<String, String> answer) throws IOException {
        byte[] body = JSON.toJson(answer).getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    static String env(String name) {
        return System.getenv("INDOUBT_" + name);
    }
}
