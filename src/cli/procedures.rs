//! `lakeside procedures`: the comments of `proto/` as help.

use clap::Args;

use super::terminal::print;
use crate::{
    Result,
    call::{self, Namespace, Parameter, Signature},
};

const WIDTH: usize = 100;

#[derive(Args)]
pub(crate) struct ProceduresArgs {
    /// Describe this procedure's arguments. Write Spark's as system.NAME
    name: Option<String>,
}

impl ProceduresArgs {
    pub(crate) fn run(self) -> Result<()> {
        if let Some(name) = self.name {
            return print(&describe(find(&name)?));
        }
        let all: String =
            call::signatures()?.iter().chain(call::signatures_in(Namespace::System)?).map(heading).collect();
        print(&format!("{all}`lakeside procedures NAME` describes the arguments.\n"))
    }
}

fn find(name: &str) -> Result<&'static Signature> {
    match name.split_once('.').and_then(|(namespace, name)| Some((Namespace::named(namespace)?, name))) {
        Some((namespace, name)) => call::signature_in(namespace, name),
        None => call::signature(name).or_else(|error| call::signature_in(Namespace::System, name).or(Err(error))),
    }
}

fn heading(signature: &Signature) -> String {
    format!("{}.{signature}\n{}\n", signature.namespace.name(), indented(&signature.comment(), 4))
}

fn describe(signature: &Signature) -> String {
    let (positional, named): (Vec<_>, Vec<_>) = signature.parameters.iter().partition(|parameter| parameter.positional);
    let section = |title: &str, parameters: Vec<&Parameter>| -> String {
        format!("{title}:\n{}", parameters.into_iter().map(argument).collect::<String>())
    };
    let mut text = heading(signature) + &section("Arguments", positional) + "\n" + &section("By name only", named);
    if !signature.other_forms.is_empty() {
        text.push_str("\nPositional forms of Flink 1.18:\n");
        text.extend(signature.other_forms.iter().map(|form| format!("  ({})\n", form.join(", "))));
    }
    text
}

fn argument(parameter: &Parameter) -> String {
    let aliases: String = parameter.aliases.iter().map(|alias| format!(", also spelled {alias}")).collect();
    let other = parameter.other_literal().map(|literal| format!(" or {literal}")).unwrap_or_default();
    format!("  {} {}{other}{aliases}\n{}", parameter.name(), parameter.type_name(), indented(&parameter.comment(), 6))
}

fn indented(text: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(" ".repeat(indent) + word),
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}
