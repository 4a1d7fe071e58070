package dev.lakeside.flink.procedure;

import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.Message;
import dev.lakeside.flink.client.Sidecar;
import dev.lakeside.v1.CallContext;
import dev.lakeside.v1.CallReply;
import dev.lakeside.v1.ProcedureCall;
import io.grpc.MethodDescriptor;
import io.grpc.protobuf.ProtoUtils;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;
import org.apache.flink.table.api.ValidationException;

/** The typed request of any procedure, filled in from its arguments. */
public final class Request {
    private final Signature signature;
    private final Map<FieldDescriptor, Object> values = new HashMap<>();

    public Request(Signature signature) {
        this.signature = signature;
    }

    /** Sets an argument from its text, as a table option gives it. */
    public Request with(String name, String text) {
        Argument argument = signature.argument(name);
        return with(argument, argument.parse(text));
    }

    /** NULL leaves the argument unset. */
    Request with(Argument argument, Object value) {
        if (value == null) {
            return this;
        }
        if (values.put(argument.field, argument.type == Argument.Type.STRING ? value.toString() : value) != null) {
            throw new ValidationException(signature.name() + " was given '" + argument.field.getName() + "' twice.");
        }
        return this;
    }

    Request asDryRun() {
        values.put(field(DryRunNames.PROPER), true);
        return this;
    }

    boolean isDryRun() {
        return Boolean.TRUE.equals(values.get(field(DryRunNames.PROPER)));
    }

    String table() {
        requireArguments();
        return (String) values.get(field("table"));
    }

    /** The form that a Flight command takes. */
    public ProcedureCall toCall(CallContext context) {
        FieldDescriptor procedure = ProcedureCall.getDescriptor().findFieldByName(signature.name());
        return ProcedureCall.newBuilder().setField(procedure, build(context)).build();
    }

    CallReply send(Sidecar sidecar, CallContext context) {
        if (isDryRun()) {
            return sidecar.read(method(), build(context));
        }
        Object id = values.compute(field("request_id"),
                (field, given) -> given == null || "".equals(given) ? "flink-" + UUID.randomUUID() : given);
        return sidecar.change(method(), build(context), (String) id);
    }

    private Message build(CallContext base) {
        requireArguments();
        Message.Builder request = DynamicMessage.newBuilder(signature.rpc.getInputType());
        CallContext.Builder context = base.toBuilder();
        values.forEach((field, value) ->
                (field.getContainingType() == CallContext.getDescriptor() ? context : request).setField(field, value));
        return request.setField(field("context"), context.build()).build();
    }

    // On the wire a missing number would read as 0.
    private void requireArguments() {
        for (Argument argument : signature.arguments) {
            if (signature.isRequired(argument.field) && !values.containsKey(argument.field)) {
                throw new ValidationException(signature.name() + " needs a value for '" + argument.name + "'.");
            }
        }
    }

    private FieldDescriptor field(String name) {
        return signature.rpc.getInputType().findFieldByName(name);
    }

    private MethodDescriptor<Message, CallReply> method() {
        return MethodDescriptor.<Message, CallReply>newBuilder()
                .setType(MethodDescriptor.MethodType.UNARY)
                .setFullMethodName(MethodDescriptor.generateFullMethodName(
                        signature.rpc.getService().getFullName(), signature.rpc.getName()))
                .setRequestMarshaller(
                        ProtoUtils.<Message>marshaller(DynamicMessage.getDefaultInstance(signature.rpc.getInputType())))
                .setResponseMarshaller(ProtoUtils.marshaller(CallReply.getDefaultInstance()))
                .build();
    }
}
