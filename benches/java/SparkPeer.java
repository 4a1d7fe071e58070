import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Spark SQL, configured by system properties. The tests' own driver gives up speed for a quick start. */
public final class SparkPeer {
    private SparkPeer() {
    }

    public static void main(String[] args) throws Exception {
        SparkSession spark = SparkSession.builder().getOrCreate();
        spark.sparkContext().setLogLevel("ERROR");
        JsonLines.serve(request ->
                spark.sql(request.get("text").getAsString()).collectAsList().stream().map(Row::toString).toList());
    }
}
