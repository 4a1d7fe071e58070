//! Names in the format of a table's automatic tags. A writer expects at most one of those on a snapshot.

use jiff::civil::DateTime;

use crate::{
    Error, Result,
    error::reason,
    paimon::{Table, format::options::Options, roots::Root},
};

pub(crate) async fn check_not_tagged(table: &Table, name: &str, source: &Root) -> Result<()> {
    if !is_automatic(table.options(), name) {
        return Ok(());
    }
    let is_rival = |tag: &Root| tag.name != name && tag.id() == source.id() && is_automatic(table.options(), &tag.name);
    match table.tags().await?.into_iter().find(is_rival) {
        Some(rival) => Err(Error::precondition(
            reason::ALREADY_AUTO_TAGGED,
            format!(
                "Snapshot {} is already auto-tagged with [{}]. Choose a name in another format",
                source.id(),
                rival.name
            ),
        )),
        None => Ok(()),
    }
}

pub(crate) fn is_automatic(options: &Options, name: &str) -> bool {
    format_of(options).is_some_and(|format| fits(name, format))
}

/// With `0` for each digit of the year, month, day, hour and minute.
fn format_of(options: &Options) -> Option<&'static str> {
    let choice = |key| options.get(key).unwrap_or_default().trim().to_ascii_lowercase().replace('_', "-");
    if !matches!(&*choice("tag.automatic-creation"), "process-time" | "watermark") {
        return None;
    }
    Some(match (&*choice("tag.creation-period"), &*choice("tag.period-formatter")) {
        _ if options.get("tag.creation-period-duration").is_some() => "000000000000",
        ("hourly", "without-dashes") => "00000000 00",
        ("hourly", "without-dashes-and-spaces") => "0000000000",
        ("hourly" | "two-hours", _) => "0000-00-00 00",
        (_, "without-dashes" | "without-dashes-and-spaces") => "00000000",
        _ => "0000-00-00",
    })
}

fn fits(name: &str, format: &str) -> bool {
    let is_daily = format.matches('0').count() == 8;
    let name = if is_daily { name.split(' ').next().unwrap_or(name) } else { name };
    let digits = format!("{:0<12}", name.replace(['-', ' '], ""));
    name.replace(|c: char| c.is_ascii_digit(), "0") == format && DateTime::strptime("%Y%m%d%H%M", digits).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_times_in_the_tables_format_are_automatic() {
        let is_automatic = |options: &str, name| {
            let options = Options::parse(&format!("tag.automatic-creation=watermark,{options}")).unwrap();
            is_automatic(&options, name)
        };
        assert!(is_automatic("", "2024-02-29") && is_automatic("", "2024-02-29 late"));
        assert!(!is_automatic("", "2023-02-29") && !is_automatic("", "20240229"));
        let hourly = "tag.creation-period=hourly,tag.period-formatter=without_dashes";
        assert!(is_automatic(hourly, "20240229 23") && !is_automatic(hourly, "20240229 24"));
        assert!(is_automatic("tag.creation-period-duration=5 min", "202402292355"));
        assert!(!is_automatic("tag.automatic-creation=batch", "2024-02-29"));
    }
}
