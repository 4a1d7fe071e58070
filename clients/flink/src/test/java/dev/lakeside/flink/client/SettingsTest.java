package dev.lakeside.flink.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.lakeside.flink.FakeSidecar;
import java.util.TimeZone;
import org.apache.flink.table.api.ValidationException;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SettingsTest {
    @ParameterizedTest
    @CsvSource({
        "endpoint, 127.0.0.1:50051, HOST:PORT",
        "endpoint, grpc://127.0.0.1:50051, HOST:PORT",
        "endpoint, http://127.0.0.1:99999, HOST:PORT",
        "endpoint, http://127.0.0.1:1/path, HOST:PORT",
        "endpoint, http://me:hunter2@127.0.0.1:1, HOST:PORT",
        "endpont, x, lakeside.endpoint",
        "token, hunter2 é, printable ASCII",
        "tls.ca-file, ca.pem, https",
        "tls.certificate-file, me.pem, lakeside.tls.key-file",
        "timeout, 0 s, positive",
        "retries, -1, negative",
    })
    void badOptionsAreRefusedWithoutShowingSecrets(String option, String value, String advice) {
        String message =
                assertThrows(ValidationException.class, () -> FakeSidecar.settingsFor(1, option, value)).getMessage();
        assertTrue(message.contains(advice), message);
        assertFalse(message.contains("hunter2"), message);
    }

    @ParameterizedTest
    @CsvSource({
        "http://localhost, http://localhost:80",
        "https://localhost/, https://localhost:443",
        "http://[::1]:50051, http://[::1]:50051",
        "http://lake_side:50051, http://lake_side:50051",
    })
    void anEndpointGetsItsSchemesPort(String given, String used) {
        assertEquals(used, FakeSidecar.settingsFor(1, "endpoint", given).toString());
    }

    @ParameterizedTest
    @CsvSource({"Asia/Shanghai, Asia/Shanghai", "GMT+08:00, +08:00", "Etc/UTC, UTC", "PST, America/Los_Angeles"})
    void theZoneOfTheJvmIsSentInAPortableSpelling(String jvm, String sent) {
        TimeZone before = TimeZone.getDefault();
        TimeZone.setDefault(TimeZone.getTimeZone(jvm));
        try {
            assertEquals(sent, FakeSidecar.settingsFor(1).context().getTimeZone());
        } finally {
            TimeZone.setDefault(before);
        }
    }
}
