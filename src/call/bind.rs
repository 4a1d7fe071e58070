//! Fills a procedure's request message from a statement's arguments.

use prost_reflect::{DynamicMessage, Value};

use super::{
    Parameter, Signature, ValueType,
    syntax::{Literal, Statement},
};
use crate::{
    Error, Result,
    api::{CallRequest, Procedure, ProcedureCall, dynamic, reflect},
};

type Arguments<'a> = Vec<(&'a Parameter, Option<Value>)>;

pub(crate) fn bind(signature: &Signature, statement: &Statement, request: &CallRequest) -> Result<Procedure> {
    let arguments = arguments(signature, statement)?;
    let mut message = DynamicMessage::new(signature.method.input());
    let mut context = reflect("CallContext", &request.context.clone().unwrap_or_default())?;
    for (field, value) in reflect("CallRequest", request)?.fields() {
        if !["statement", "context"].contains(&field.name()) {
            set(&mut message, field.name(), value.clone())?;
        }
    }
    if let Some(catalog) = &statement.catalog {
        merge(&mut context, signature.parameter("catalog")?, Value::String(catalog.clone()))?;
    }
    for (parameter, value) in arguments {
        let Some(value) = value else { continue };
        merge(if parameter.in_context { &mut context } else { &mut message }, parameter, value)?;
    }
    set(&mut message, "context", Value::Message(context))?;

    let mut call = dynamic("ProcedureCall")?;
    set(&mut call, &signature.name, Value::Message(message))?;
    let call: ProcedureCall = call.transcode_to().map_err(|error| Error::internal(error.to_string()))?;
    call.procedure.ok_or_else(|| Error::internal("the procedure is missing from ProcedureCall"))
}

fn arguments<'a>(signature: &'a Signature, statement: &Statement) -> Result<Arguments<'a>> {
    let mut arguments = positional(signature, &statement.positional)?;
    for (name, literal) in &statement.named {
        let parameter = signature.parameter(name)?;
        if arguments.iter().any(|(given, _)| given.field == parameter.field) {
            return Err(Error::invalid(format!("`{}` is given twice", parameter.name())));
        }
        arguments.push((parameter, convert(parameter, &unquoted(parameter, literal))?));
    }
    let has_value = |wanted: &Parameter| arguments.iter().any(|(p, value)| p.field == wanted.field && value.is_some());
    match signature.parameters.iter().find(|parameter| parameter.required && !has_value(parameter)) {
        Some(missing) => Err(Error::invalid(format!("`{}` is missing; the call is {signature}", missing.name()))),
        None => Ok(arguments),
    }
}

/// Tries the declared order, then Flink 1.18's forms. Only types choose, so a quoted number stays text.
fn positional<'a>(signature: &'a Signature, literals: &[Literal]) -> Result<Arguments<'a>> {
    let fit = |form: Vec<&'a Parameter>| -> Result<Arguments<'a>> {
        if literals.len() > form.len() {
            let (given, most) = (literals.len(), form.len());
            return Err(Error::invalid(format!("{given} positional arguments are given, but it takes {most}")));
        }
        form.into_iter().zip(literals).map(|(parameter, text)| Ok((parameter, convert(parameter, text)?))).collect()
    };
    fit(signature.positional().collect()).or_else(|error| {
        let forms = signature.other_forms.iter().filter(|form| form.len() == literals.len());
        forms
            .filter_map(|form| form.iter().map(|name| signature.parameter(name).ok()).collect())
            .find_map(|form| fit(form).ok())
            .ok_or_else(|| error.advise(format!("The call is {signature}")))
    })
}

/// Paimon's pages quote every named value, as in `retain_max => '2'`. With a name, that is not ambiguous.
fn unquoted(parameter: &Parameter, literal: &Literal) -> Literal {
    let read = match (parameter.value_type, literal) {
        (ValueType::Int | ValueType::Bigint, Literal::Text(text)) => text.parse().ok().map(Literal::Integer),
        (ValueType::Boolean, Literal::Text(text)) => text.to_ascii_lowercase().parse().ok().map(Literal::Boolean),
        _ => None,
    };
    read.unwrap_or_else(|| literal.clone())
}

fn convert(parameter: &Parameter, literal: &Literal) -> Result<Option<Value>> {
    let unfit = |wanted: &str| Error::invalid(format!("`{}` takes {wanted}, not {literal}", parameter.name()));
    Ok(Some(match (parameter.value_type, literal) {
        (_, Literal::Null) => return Ok(None),
        (ValueType::String, Literal::Text(text)) => Value::String(text.clone()),
        (ValueType::Bigint, Literal::Integer(integer)) => Value::I64(*integer),
        (ValueType::Int, Literal::Integer(integer)) => {
            Value::I32(i32::try_from(*integer).map_err(|_| unfit("a whole number that fits 32 bits"))?)
        }
        (ValueType::Boolean, Literal::Boolean(boolean)) => Value::Bool(*boolean),
        (ValueType::String, _) => return Err(unfit("text in single quotes")),
        (ValueType::Int | ValueType::Bigint, _) => return Err(unfit("a whole number")),
        (ValueType::Boolean, _) => return Err(unfit("TRUE or FALSE")),
    }))
}

/// Lays an argument over what the request said outside its statement.
fn merge(message: &mut DynamicMessage, parameter: &Parameter, value: Value) -> Result<()> {
    let name = parameter.name();
    // Clients send their own zone unasked, so the statement's is the one that was meant.
    if message.has_field(&parameter.field) && name != "time_zone" {
        let earlier = message.get_field(&parameter.field);
        // A dry run that was asked for anywhere wins.
        if *earlier == value || name == "dry_run" {
            return Ok(());
        }
        return Err(Error::invalid(format!("`{name}` is given twice, with different values; give it once")));
    }
    set(message, name, value)
}

fn set(message: &mut DynamicMessage, field: &str, value: Value) -> Result<()> {
    message.try_set_field_by_name(field, value).map_err(|error| Error::internal(format!("field {field}: {error}")))
}
