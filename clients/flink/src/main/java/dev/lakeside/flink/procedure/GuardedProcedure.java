package dev.lakeside.flink.procedure;

import java.lang.annotation.Annotation;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Collectors;
import org.apache.flink.table.annotation.ProcedureHint;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.procedures.Procedure;
import org.objectweb.asm.AnnotationVisitor;
import org.objectweb.asm.Type;
import org.objectweb.asm.commons.GeneratorAdapter;

/**
 * A procedure of the wrapped catalog that refuses a dry run which it cannot do. The generated subclass has the
 * procedure's own {@code call} method and annotations, with the {@link DryRunNames} that it lacks as further arguments.
 */
public abstract class GuardedProcedure implements Procedure {
    private static final String ARGUMENTS = "argument";
    private static final org.objectweb.asm.commons.Method RUN =
            org.objectweb.asm.commons.Method.getMethod("Object run(Object[])");

    private String name;
    private Procedure target;
    private Method call;
    private List<String> flags;

    /** Flink takes no named arguments on 1.18, nor for an overloaded procedure, so those need no guard. */
    public static Procedure around(String name, Procedure target) {
        List<Method> calls = Arrays.stream(target.getClass().getMethods())
                .filter(method -> method.getName().equals("call") && !method.isBridge())
                .collect(Collectors.toList());
        ProcedureHint hint = calls.size() == 1 ? calls.get(0).getAnnotation(ProcedureHint.class) : null;
        if (ProcedureClasses.FLINK_1_18 || hint == null || arguments(hint).length == 0) {
            return target;
        }
        List<String> declared = Arrays.stream(arguments(hint))
                .map(argument -> (String) member(argument, "name"))
                .collect(Collectors.toList());
        List<String> flags = DryRunNames.missingFrom(declared);
        GuardedProcedure guarded = ClassBuilder.instantiate(subclass(target.getClass(), calls.get(0), flags));
        guarded.name = name;
        guarded.target = target;
        guarded.call = calls.get(0);
        guarded.flags = flags;
        return guarded;
    }

    /** {@code parameters} are those of the procedure's own method, then the flags. */
    protected final Object run(Object[] parameters) throws Throwable {
        Optional<String> asked = DryRunNames.askedFor(flags, parameters);
        if (asked.isPresent()) {
            throw new ValidationException(flags.contains(DryRunNames.PROPER)
                    ? name + " is a procedure of the wrapped catalog and has no dry run. Nothing was changed. "
                            + "To run it for real, leave out '" + asked.get() + "'."
                    : DryRunNames.misspelt(name, asked.get()));
        }
        try {
            return call.invoke(target, Arrays.copyOf(parameters, call.getParameterCount()));
        } catch (InvocationTargetException failure) {
            throw failure.getCause();
        }
    }

    private static Class<? extends GuardedProcedure> subclass(Class<?> original, Method call, List<String> flags) {
        List<Type> parameters = new ArrayList<>(List.of(Type.getArgumentTypes(call)));
        flags.forEach(flag -> parameters.add(Type.getType(Boolean.class)));
        ClassBuilder<GuardedProcedure> builder = new ClassBuilder<>(GuardedProcedure.class, original.getSimpleName());
        GeneratorAdapter out = builder.method(new org.objectweb.asm.commons.Method(
                "call", Type.getReturnType(call), parameters.toArray(Type[]::new)));
        // Without parameter names, Flink would look for them in a class file.
        for (int i = 0; i < parameters.size(); i++) {
            out.visitParameter("parameter" + i, 0);
        }
        for (Annotation annotation : call.getAnnotations()) {
            AnnotationVisitor copy = out.visitAnnotation(Type.getDescriptor(annotation.annotationType()), true);
            copyMembers(copy, annotation, annotation instanceof ProcedureHint ? flags : List.of());
        }
        out.loadThis();
        out.loadArgArray();
        out.invokeVirtual(Type.getType(GuardedProcedure.class), RUN);
        out.checkCast(Type.getReturnType(call));
        out.returnValue();
        out.endMethod();
        return builder.define();
    }

    private static void copyMembers(AnnotationVisitor out, Annotation annotation, List<String> flags) {
        for (Method member : annotation.annotationType().getDeclaredMethods()) {
            Object value = member(annotation, member.getName());
            if (!Objects.deepEquals(value, member.getDefaultValue())) {
                copyValue(out, member.getName(), value, member.getName().equals(ARGUMENTS) ? flags : List.of());
            }
        }
        out.visitEnd();
    }

    /** {@code flags} follow the items of an array. */
    private static void copyValue(AnnotationVisitor out, String member, Object value, List<String> flags) {
        if (value instanceof Object[]) {
            AnnotationVisitor items = out.visitArray(member);
            Arrays.stream((Object[]) value).forEach(item -> copyValue(items, null, item, List.of()));
            flags.forEach(flag -> ClassBuilder.writeFlag(items, flag));
            items.visitEnd();
        } else if (value instanceof Annotation) {
            Annotation inner = (Annotation) value;
            copyMembers(out.visitAnnotation(member, Type.getDescriptor(inner.annotationType())), inner, List.of());
        } else if (value instanceof Enum) {
            Enum<?> constant = (Enum<?>) value;
            out.visitEnum(member, Type.getDescriptor(constant.getDeclaringClass()), constant.name());
        } else {
            out.visit(member, value instanceof Class ? Type.getType((Class<?>) value) : value);
        }
    }

    private static Annotation[] arguments(ProcedureHint hint) {
        return (Annotation[]) member(hint, ARGUMENTS);
    }

    /** By reflection, because the plug-in is compiled against Flink 1.18. */
    private static Object member(Annotation annotation, String name) {
        try {
            return annotation.annotationType().getMethod(name).invoke(annotation);
        } catch (ReflectiveOperationException failure) {
            throw new IllegalStateException("Cannot read '" + name + "' of " + annotation, failure);
        }
    }
}
