package dev.lakeside.flink.procedure;

import java.util.List;
import java.util.function.Function;
import org.apache.flink.table.procedures.Procedure;
import org.apache.flink.types.Row;

/** The base of the generated procedure classes, whose {@code call} methods all lead to {@link #run}. */
public abstract class RemoteProcedure implements Procedure {
    private Signature signature;
    private List<List<Argument>> forms;
    private Function<Request, Row[]> action;

    final Procedure bind(Signature signature, List<List<Argument>> forms, Function<Request, Row[]> action) {
        this.signature = signature;
        this.forms = forms;
        this.action = action;
        return this;
    }

    /** {@code parameters} are those of the {@code call} method of one form: Flink's context, then the arguments. */
    protected final Row[] run(int form, Object[] parameters) {
        Request request = new Request(signature);
        List<Argument> arguments = forms.get(form);
        for (int i = 0; i < arguments.size(); i++) {
            request.with(arguments.get(i), parameters[i + 1]);
        }
        return action.apply(request);
    }
}
