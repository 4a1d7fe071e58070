package dev.lakeside.flink.procedure;

import dev.lakeside.v1.Column;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.ProcedureHint;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.procedure.ProcedureContext;
import org.apache.flink.table.procedures.Procedure;
import org.apache.flink.types.Row;
import org.objectweb.asm.AnnotationVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.commons.GeneratorAdapter;
import org.objectweb.asm.commons.Method;

/**
 * Flink learns a procedure's signature only from the annotations on its class, so each signature gets a class made at
 * run time. On Flink 1.19 and later it amounts to:
 *
 * <pre>
 * &#64;ProcedureHint(argument = {&#64;ArgumentHint(name = "table", ...), ...}, output = &#64;DataTypeHint("ROW..."))
 * public Row[] call(ProcedureContext context, String table, ...) {
 *     return run(0, new Object[] {context, table, ...});
 * }
 * </pre>
 *
 * <p>Flink 1.18 has no named or optional arguments, so there it has one such method for each positional form.
 */
final class ProcedureClasses {
    static final boolean FLINK_1_18 =
            Arrays.stream(ProcedureHint.class.getMethods()).noneMatch(member -> member.getName().equals("argument"));

    private static final Type BASE = Type.getType(RemoteProcedure.class);
    private static final Type ROWS = Type.getType(Row[].class);
    private static final Method CONSTRUCTOR = Method.getMethod("void <init>()");
    private static final Method RUN = new Method("run", ROWS, new Type[] {Type.INT_TYPE, Type.getType(Object[].class)});
    private static final String DATA_TYPE_HINT = Type.getDescriptor(DataTypeHint.class);
    private static final String ARGUMENT_HINT = "Lorg/apache/flink/table/annotation/ArgumentHint;";
    private static final Map<List<Object>, Class<?>> CLASSES = new ConcurrentHashMap<>();

    private ProcedureClasses() {
    }

    static Procedure create(Signature signature, List<Column> columns, Function<Request, Row[]> action) {
        List<List<Argument>> forms = FLINK_1_18 ? signature.positionalForms() : List.of(signature.arguments);
        Class<?> generated = CLASSES.computeIfAbsent(List.of(signature, columns), key -> {
            String name = BASE.getInternalName() + "_" + signature.name();
            return new Loader().define(bytecode(name, forms, columns));
        });
        try {
            return ((RemoteProcedure) generated.getConstructor().newInstance()).bind(signature, forms, action);
        } catch (ReflectiveOperationException failure) {
            throw new IllegalStateException("Cannot create the procedure " + signature.name(), failure);
        }
    }

    private static byte[] bytecode(String name, List<List<Argument>> forms, List<Column> columns) {
        ClassWriter out = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        out.visit(Opcodes.V11, Opcodes.ACC_PUBLIC | Opcodes.ACC_FINAL, name, null, BASE.getInternalName(), null);
        GeneratorAdapter constructor = new GeneratorAdapter(Opcodes.ACC_PUBLIC, CONSTRUCTOR, null, null, out);
        constructor.loadThis();
        constructor.invokeConstructor(BASE, CONSTRUCTOR);
        constructor.returnValue();
        constructor.endMethod();

        Set<Method> written = new HashSet<>();
        for (int form = 0; form < forms.size(); form++) {
            List<Argument> arguments = forms.get(form);
            Stream<Class<?>> classes = arguments.stream().map(ProcedureClasses::parameterClass);
            Type[] parameters =
                    Stream.concat(Stream.of(ProcedureContext.class), classes).map(Type::getType).toArray(Type[]::new);
            Method call = new Method("call", ROWS, parameters);
            // Of two forms with the same types the first wins, as it does in CALL text.
            if (written.add(call)) {
                writeCall(new GeneratorAdapter(Opcodes.ACC_PUBLIC, call, null, null, out), form, arguments, columns);
            }
        }
        out.visitEnd();
        return out.toByteArray();
    }

    private static void writeCall(GeneratorAdapter call, int form, List<Argument> arguments, List<Column> columns) {
        // Without parameter names, Flink would look for them in a class file.
        call.visitParameter("context", 0);
        arguments.forEach(argument -> call.visitParameter(argument.name, 0));

        AnnotationVisitor hint = call.visitAnnotation(Type.getDescriptor(ProcedureHint.class), true);
        AnnotationVisitor inputs = hint.visitArray(FLINK_1_18 ? "input" : "argument");
        for (Argument argument : arguments) {
            if (FLINK_1_18) {
                writeType(inputs, null, argument.type.name(), parameterClass(argument));
            } else {
                AnnotationVisitor named = inputs.visitAnnotation(null, ARGUMENT_HINT);
                named.visit("name", argument.name);
                named.visit("isOptional", argument.optional);
                writeType(named, "type", argument.type.name(), parameterClass(argument));
                named.visitEnd();
            }
        }
        inputs.visitEnd();
        writeType(hint, "output", rowType(columns), Row.class);
        hint.visitEnd();

        call.loadThis();
        call.push(form);
        call.loadArgArray();
        call.invokeVirtual(BASE, RUN);
        call.returnValue();
        call.endMethod();
    }

    /** Flink 1.18 fails on a NULL that it must convert to String, so there text arrives in its internal form. */
    private static Class<?> parameterClass(Argument argument) {
        return FLINK_1_18 && argument.type == Argument.Type.STRING ? StringData.class : argument.type.javaClass;
    }

    private static void writeType(AnnotationVisitor parent, String member, String sqlType, Class<?> javaClass) {
        AnnotationVisitor hint = parent.visitAnnotation(member, DATA_TYPE_HINT);
        hint.visit("value", sqlType);
        hint.visit("bridgedTo", Type.getType(javaClass));
        hint.visitEnd();
    }

    private static String rowType(List<Column> columns) {
        return columns.stream()
                .map(column -> "`" + column.getName() + "` " + column.getType().name().replace("COLUMN_TYPE_", ""))
                .collect(Collectors.joining(", ", "ROW<", ">"));
    }

    private static final class Loader extends ClassLoader {
        Loader() {
            super(RemoteProcedure.class.getClassLoader());
        }

        Class<?> define(byte[] bytecode) {
            return defineClass(null, bytecode, 0, bytecode.length);
        }
    }
}
