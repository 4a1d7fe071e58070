//! Tells a misspelt name from a different one. Users follow a suggestion, and a wrong one deletes the wrong thing.

/// "; did you mean `x`?" for the candidate that `typed` misspells, or nothing if it misspells none.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_NAMED: usize = 3;
    let typed = words(typed);
    let mut near: Vec<_> =
        candidates.into_iter().filter_map(|name| Some((slips(&typed, &words(name))?, name))).collect();
    near.sort_unstable();
    near.dedup();
    // Choosing between equals, as `retain_min` and `retain_max` for `retain_mix`, would be a guess.
    match near.chunk_by(|a, b| a.0 == b.0).next() {
        Some(nearest) if nearest.len() <= MOST_NAMED => {
            let names: Vec<_> = nearest.iter().map(|(_, name)| format!("`{name}`")).collect();
            format!("; did you mean {}?", names.join(" or "))
        }
        _ => String::new(),
    }
}

/// In lower case, whether the name is in snake case, camel case or dotted.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for letter in name.chars() {
        if letter.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(letter);
        previous = letter;
    }
    spaced.split([' ', '_', '-', '.']).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// How many slips of the finger turn one name into the other, if slips explain the difference.
fn slips(typed: &[String], known: &[String]) -> Option<usize> {
    const MOST: usize = 2;
    let (typed_whole, known_whole) = (typed.concat(), known.concat());
    if typed.len() != known.len() || typed_whole == known_whole {
        return slips_in_word(&typed_whole, &known_whole);
    }
    // Word by word, or a long shared part would make `retain_last` look like `retain_max`.
    let slips: Option<usize> = typed.iter().zip(known).map(|(typed, known)| slips_in_word(typed, known)).sum();
    slips.filter(|slips| *slips <= MOST)
}

fn slips_in_word(typed: &str, known: &str) -> Option<usize> {
    let lengths = [typed, known].map(|word| word.chars().count());
    let allowed = match lengths[0].max(lengths[1]) {
        0..=1 => 0,
        2..=7 => 1,
        _ => 2,
    };
    // Another number is another day or version.
    let digits = |word: &str| word.chars().filter(char::is_ascii_digit).collect::<String>();
    let is_comparable = lengths[0].abs_diff(lengths[1]) <= allowed && digits(typed) == digits(known);
    is_comparable.then(|| strsim::osa_distance(typed, known)).filter(|slips| *slips <= allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_corrected() {
        for (typed, known) in [
            ("retian_max", "retain_max"),
            ("retainMax", "retain_max"),
            ("DRYRUN", "dry_run"),
            ("olderthen", "older_than"),
            ("expire_snapshot", "expire_snapshots"),
            ("exprie_snapshot", "expire_snapshots"),
            ("db.kep", "db.keep"),
            ("2024_01_31", "2024-01-31"),
        ] {
            assert_eq!(did_you_mean(typed, ["retain_min", known]), format!("; did you mean `{known}`?"));
        }
        let both = did_you_mean("retain_mix", ["retain_min", "retain_max"]);
        assert_eq!(both, "; did you mean `retain_max` or `retain_min`?");
    }

    #[test]
    fn other_words_and_other_numbers_are_not() {
        for (typed, known) in [
            ("retain_last", "retain_max"),
            ("retain_min", "retain_max"),
            ("newer_than", "older_than"),
            ("expire_logs", "expire_tags"),
            ("max_concurrent_deletes", "max_deletes"),
            ("sales.orders_eu", "sales.orders_us"),
            ("db.a", "db.b"),
            ("2024-01-31", "2024-01-30"),
            ("", "a"),
        ] {
            assert_eq!(did_you_mean(typed, [known]), "", "{typed}");
        }
    }
}
