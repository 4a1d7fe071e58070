package dev.lakeside.flink.procedure;

import com.google.protobuf.Descriptors.FieldDescriptor;
import java.util.Arrays;
import java.util.Optional;
import java.util.function.Function;
import org.apache.flink.table.api.ValidationException;

/** One name under which SQL can set a field of a request, or of its context. */
final class Argument {
    enum Type {
        STRING(FieldDescriptor.JavaType.STRING, String.class, text -> text),
        INT(FieldDescriptor.JavaType.INT, Integer.class, Integer::valueOf),
        BIGINT(FieldDescriptor.JavaType.LONG, Long.class, Long::valueOf),
        DOUBLE(FieldDescriptor.JavaType.DOUBLE, Double.class, Double::valueOf),
        BOOLEAN(FieldDescriptor.JavaType.BOOLEAN, Boolean.class, Type::parseBoolean);

        final Class<?> javaClass;
        private final FieldDescriptor.JavaType protoType;
        private final Function<String, Object> parser;

        Type(FieldDescriptor.JavaType protoType, Class<?> javaClass, Function<String, Object> parser) {
            this.protoType = protoType;
            this.javaClass = javaClass;
            this.parser = parser;
        }

        /** Empty for a field that SQL cannot spell, such as a list of messages. */
        static Optional<Type> of(FieldDescriptor field) {
            return Arrays.stream(values())
                    .filter(type -> !field.isRepeated() && type.protoType == field.getJavaType())
                    .findFirst();
        }

        private static Boolean parseBoolean(String text) {
            if (!text.equalsIgnoreCase("true") && !text.equalsIgnoreCase("false")) {
                throw new IllegalArgumentException(text);
            }
            return Boolean.valueOf(text);
        }
    }

    final String name;
    final FieldDescriptor field;
    final Type type;
    /** Whether Flink may let a call leave it out. */
    final boolean optional;

    Argument(String name, FieldDescriptor field, Type type, boolean optional) {
        this.name = name;
        this.field = field;
        this.type = type;
        this.optional = optional;
    }

    Object parse(String text) {
        try {
            return type.parser.apply(text);
        } catch (IllegalArgumentException malformed) {
            throw new ValidationException("'" + name + "' must be of type " + type + ", not '" + text + "'.");
        }
    }
}
