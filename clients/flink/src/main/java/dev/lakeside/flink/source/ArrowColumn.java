package dev.lakeside.flink.source;

import java.math.BigDecimal;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.stream.Collectors;
import org.apache.arrow.vector.BaseIntVector;
import org.apache.arrow.vector.FieldVector;
import org.apache.arrow.vector.TimeStampVector;
import org.apache.arrow.vector.VariableWidthFieldVector;
import org.apache.arrow.vector.complex.ListVector;
import org.apache.arrow.vector.complex.StructVector;
import org.apache.arrow.vector.types.TimeUnit;
import org.apache.arrow.vector.types.Types;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.GenericArrayData;
import org.apache.flink.table.data.GenericMapData;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.types.DataType;

/** An Arrow field's type in Flink, always nullable, and how to read its values in Flink's internal form. */
final class ArrowColumn {
    private static final List<ChronoUnit> UNITS =
            List.of(ChronoUnit.SECONDS, ChronoUnit.MILLIS, ChronoUnit.MICROS, ChronoUnit.NANOS);
    private static final int DIGITS_PER_UNIT = 3;

    final DataType type;
    private final BiFunction<FieldVector, Integer, Object> reader;

    private ArrowColumn(DataType type, BiFunction<FieldVector, Integer, Object> reader) {
        this.type = type;
        this.reader = reader;
    }

    Object get(FieldVector vector, int index) {
        return vector.isNull(index) ? null : reader.apply(vector, index);
    }

    static DataType rowType(List<Field> fields) {
        return DataTypes.ROW(fields.stream()
                .map(field -> DataTypes.FIELD(field.getName(), of(field).type))
                .toArray(DataTypes.Field[]::new));
    }

    static ArrowColumn of(Field field) {
        if (field.getType() instanceof ArrowType.Timestamp) {
            return timestamp((ArrowType.Timestamp) field.getType());
        }
        switch (Types.getMinorTypeForArrowType(field.getType())) {
            case BIT:
                return boxed(DataTypes.BOOLEAN());
            case TINYINT:
                return boxed(DataTypes.TINYINT());
            case SMALLINT:
                return boxed(DataTypes.SMALLINT());
            case INT:
                return boxed(DataTypes.INT());
            case BIGINT:
                return boxed(DataTypes.BIGINT());
            case UINT1:
            case UINT2:
            case UINT4:
            case UINT8:
                return new ArrowColumn(DataTypes.BIGINT(), ArrowColumn::unsigned);
            case FLOAT4:
                return boxed(DataTypes.FLOAT());
            case FLOAT8:
                return boxed(DataTypes.DOUBLE());
            case DECIMAL:
                return decimal((ArrowType.Decimal) field.getType());
            case VARCHAR:
            case LARGEVARCHAR:
            case VIEWVARCHAR:
                return new ArrowColumn(DataTypes.STRING(),
                        (vector, index) -> StringData.fromBytes(((VariableWidthFieldVector) vector).get(index)));
            case VARBINARY:
            case LARGEVARBINARY:
            case VIEWVARBINARY:
            case FIXEDSIZEBINARY:
                return boxed(DataTypes.BYTES());
            case DATEDAY:
                return boxed(DataTypes.DATE());
            case TIMEMICRO:
                // Flink keeps a time of day in milliseconds.
                return new ArrowColumn(DataTypes.TIME(DIGITS_PER_UNIT),
                        (vector, index) -> (int) ((Long) vector.getObject(index) / 1000));
            case LIST:
                return list(of(field.getChildren().get(0)));
            case MAP:
                return map(field.getChildren().get(0).getChildren());
            case STRUCT:
                return struct(field.getChildren());
            default:
                throw new ValidationException("The column `" + field.getName() + "` has the Arrow type "
                        + field.getType() + ", which the plug-in cannot read. Declare a table with "
                        + "'connector' = 'lakeside' that leaves it out.");
        }
    }

    /** For the types whose Java value is the same in Arrow and in Flink. */
    private static ArrowColumn boxed(DataType type) {
        return new ArrowColumn(type, FieldVector::getObject);
    }

    private static Object unsigned(FieldVector vector, int index) {
        long value = ((BaseIntVector) vector).getValueAsLong(index);
        if (value < 0) {
            throw new ArithmeticException("`" + vector.getName() + "` holds a value too large for BIGINT");
        }
        return value;
    }

    private static ArrowColumn decimal(ArrowType.Decimal type) {
        return new ArrowColumn(DataTypes.DECIMAL(type.getPrecision(), type.getScale()), (vector, index) ->
                DecimalData.fromBigDecimal((BigDecimal) vector.getObject(index), type.getPrecision(), type.getScale()));
    }

    private static ArrowColumn timestamp(ArrowType.Timestamp type) {
        TimeUnit unit = type.getUnit();
        int precision = DIGITS_PER_UNIT * unit.ordinal();
        return new ArrowColumn(
                type.getTimezone() == null ? DataTypes.TIMESTAMP(precision) : DataTypes.TIMESTAMP_LTZ(precision),
                (vector, index) -> TimestampData.fromInstant(
                        Instant.EPOCH.plus(((TimeStampVector) vector).get(index), UNITS.get(unit.ordinal()))));
    }

    private static ArrowColumn list(ArrowColumn element) {
        return new ArrowColumn(DataTypes.ARRAY(element.type), (vector, index) -> {
            ListVector lists = (ListVector) vector;
            int start = lists.getElementStartIndex(index);
            Object[] elements = new Object[lists.getElementEndIndex(index) - start];
            for (int i = 0; i < elements.length; i++) {
                elements[i] = element.get(lists.getDataVector(), start + i);
            }
            return new GenericArrayData(elements);
        });
    }

    private static ArrowColumn map(List<Field> keyAndValue) {
        ArrowColumn key = of(keyAndValue.get(0));
        ArrowColumn value = of(keyAndValue.get(1));
        return new ArrowColumn(DataTypes.MAP(key.type, value.type), (vector, index) -> {
            ListVector maps = (ListVector) vector;
            List<FieldVector> halves = maps.getDataVector().getChildrenFromFields();
            Map<Object, Object> entries = new LinkedHashMap<>();
            for (int i = maps.getElementStartIndex(index); i < maps.getElementEndIndex(index); i++) {
                entries.put(key.get(halves.get(0), i), value.get(halves.get(1), i));
            }
            return new GenericMapData(entries);
        });
    }

    private static ArrowColumn struct(List<Field> fields) {
        List<ArrowColumn> members = fields.stream().map(ArrowColumn::of).collect(Collectors.toList());
        return new ArrowColumn(rowType(fields), (vector, index) -> {
            List<FieldVector> children = ((StructVector) vector).getChildrenFromFields();
            GenericRowData row = new GenericRowData(members.size());
            for (int i = 0; i < members.size(); i++) {
                row.setField(i, members.get(i).get(children.get(i), index));
            }
            return row;
        });
    }
}
