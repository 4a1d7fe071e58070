package dev.lakeside.flink.procedure;

import org.apache.flink.table.annotation.DataTypeHint;
import org.objectweb.asm.AnnotationVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.commons.GeneratorAdapter;
import org.objectweb.asm.commons.Method;

/** Writes a subclass at run time, since Flink learns a procedure's signature only from the annotations on its class. */
final class ClassBuilder<T> {
    private static final Method CONSTRUCTOR = Method.getMethod("void <init>()");
    /** By name, because Flink 1.18 lacks it. */
    private static final String ARGUMENT_HINT = "Lorg/apache/flink/table/annotation/ArgumentHint;";

    private final Class<T> base;
    private final ClassWriter out = new ClassWriter(ClassWriter.COMPUTE_MAXS);

    ClassBuilder(Class<T> base, String suffix) {
        this.base = base;
        String parent = Type.getInternalName(base);
        out.visit(Opcodes.V11, Opcodes.ACC_PUBLIC | Opcodes.ACC_FINAL, parent + "_" + suffix, null, parent, null);
        GeneratorAdapter constructor = method(CONSTRUCTOR);
        constructor.loadThis();
        constructor.invokeConstructor(Type.getType(base), CONSTRUCTOR);
        constructor.returnValue();
        constructor.endMethod();
    }

    GeneratorAdapter method(Method method) {
        return new GeneratorAdapter(Opcodes.ACC_PUBLIC, method, null, null, out);
    }

    Class<? extends T> define() {
        out.visitEnd();
        return new Loader().define(out.toByteArray()).asSubclass(base);
    }

    static <T> T instantiate(Class<T> generated) {
        try {
            return generated.getConstructor().newInstance();
        } catch (ReflectiveOperationException failure) {
            throw new IllegalStateException("Cannot create the procedure " + generated.getName(), failure);
        }
    }

    static void writeArgument(AnnotationVisitor hints, String name, boolean optional, String type, Class<?> javaClass) {
        AnnotationVisitor named = hints.visitAnnotation(null, ARGUMENT_HINT);
        named.visit("name", name);
        named.visit("isOptional", optional);
        writeType(named, "type", type, javaClass);
        named.visitEnd();
    }

    static void writeFlag(AnnotationVisitor hints, String name) {
        writeArgument(hints, name, true, Argument.Type.BOOLEAN.name(), Boolean.class);
    }

    static void writeType(AnnotationVisitor parent, String member, String sqlType, Class<?> javaClass) {
        AnnotationVisitor hint = parent.visitAnnotation(member, Type.getDescriptor(DataTypeHint.class));
        hint.visit("value", sqlType);
        hint.visit("bridgedTo", Type.getType(javaClass));
        hint.visitEnd();
    }

    private static final class Loader extends ClassLoader {
        Loader() {
            super(ClassBuilder.class.getClassLoader());
        }

        Class<?> define(byte[] bytecode) {
            return defineClass(null, bytecode, 0, bytecode.length);
        }
    }
}
