import com.google.gson.JsonObject;
import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Serves the handler of a Hive metastore on loopback, which Hive's own main class cannot do. */
public final class HiveServer {
    private static final String HIVE = "org.apache.hadoop.hive.metastore.";
    private static final String DATABASE = "jdbc:derby:memory:metastore;create=true";

    private Configuration settings;

    private HiveServer() {
    }

    public static void main(String[] args) throws Exception {
        JsonLines.serve(new HiveServer()::answer);
    }

    private Object answer(JsonObject request) throws Exception {
        if (request.get("op").getAsString().equals("drop_lapsed_locks")) {
            Object locks = invoke("txn.TxnUtils", "getTxnStore", settings);
            return Class.forName(HIVE + "txn.TxnStore").getMethod("performTimeOuts").invoke(locks);
        }
        request.getAsJsonObject("settings").entrySet()
                .forEach(setting -> System.setProperty(setting.getKey(), setting.getValue().getAsString()));
        System.setProperty("javax.jdo.option.ConnectionURL", DATABASE);
        int version = request.get("version").getAsInt();
        if (version == 2) {
            settings = (Configuration) Class.forName("org.apache.hadoop.hive.conf.HiveConf")
                    .getConstructor().newInstance();
            invoke("txn.TxnDbUtil", "prepDb", settings);
        } else {
            settings = (Configuration) invoke("conf.MetastoreConf", "newMetastoreConf");
            run(Files.readString(Path.of(request.get("schema").getAsString())));
        }
        return serve(version == 4 ? invoke("HiveMetaStore", "newHMSHandler", settings)
                : invoke("HiveMetaStore", "newRetryingHMSHandler", "test", settings, false));
    }

    private static int serve(Object handler) throws Exception {
        TServerSocket socket = new TServerSocket(new InetSocketAddress("127.0.0.1", 0));
        TThreadPoolServer.Args arguments = new TThreadPoolServer.Args(socket);
        arguments.processor(new TSetIpAddressProcessor<>((ThriftHiveMetastore.Iface) handler));
        new Thread(new TThreadPoolServer(arguments)::serve).start();
        return socket.getServerSocket().getLocalPort();
    }

    private static void run(String script) throws Exception {
        try (Connection derby = DriverManager.getConnection(DATABASE); Statement sql = derby.createStatement()) {
            for (String statement : script.replaceAll("--.*", "").split(";")) {
                // A conditional alter compares a parameter's value, which Derby cannot do in a CLOB.
                boolean isParameters = statement.contains("\"TABLE_PARAMS\" (");
                if (!statement.isBlank()) {
                    sql.execute(isParameters ? statement.replace("CLOB", "VARCHAR(32672)") : statement);
                }
            }
        }
    }

    /** The versions declare these static methods with different types, and not all in public. */
    private static Object invoke(String type, String name, Object... arguments) throws Exception {
        Method method = Arrays.stream(Class.forName(HIVE + type).getDeclaredMethods())
                .filter(found -> found.getName().equals(name) && found.getParameterCount() == arguments.length)
                .filter(found -> arguments.length == 0 || found.getParameterTypes()[0].isInstance(arguments[0]))
                .findFirst().orElseThrow();
        method.setAccessible(true);
        return method.invoke(null, arguments);
    }
}
