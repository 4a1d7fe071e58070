package dev.lakeside.flink.client;

/** A failed request. It has no cause, because Flink's SQL client shows only the innermost message. */
public final class SidecarException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    public SidecarException(String message) {
        super(message);
    }
}
