//! Takes credentials out of what a client or a store says. Those that the machine handed out are known to nobody else.

pub(crate) const HIDDEN: &str = "<hidden>";

/// The parts of a store's XML error that are kept. Others repeat the request, with its signature and session token.
const HARMLESS_ELEMENTS: [&str; 4] = ["Code", "Message", "Region", "Endpoint"];

pub(super) fn redacted(error: &object_store::Error) -> String {
    without_url_secrets(&without_echo(&error.to_string()))
}

fn without_echo(text: &str) -> String {
    let Some((before, body)) = text.split_once("<Error>") else { return text.to_owned() };
    let element = |name: &&str| {
        let (content, _) = body.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?;
        Some(format!("<{name}>{content}</{name}>"))
    };
    format!("{before}<Error>{}</Error>", HARMLESS_ELEMENTS.iter().filter_map(element).collect::<String>())
}

/// Hides the user and the query of every HTTP URL. A line of JSON stays one.
pub(crate) fn without_url_secrets(text: &str) -> String {
    let (mut shown, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find("://") {
        let (before, after) = rest.split_at(at + "://".len());
        shown.push_str(before);
        rest = after;
        if !before.ends_with("http://") && !before.ends_with("https://") {
            continue;
        }
        let end = after.find(|c: char| c.is_whitespace() || "\"\\<>".contains(c)).unwrap_or(after.len());
        let (url, after) = after.split_at(end);
        let (place, query) = url.split_once('?').map_or((url, None), |(place, query)| (place, Some(query)));
        let user_end = place.split('/').next().and_then(|authority| authority.rfind('@'));
        if user_end.is_some() {
            shown.push_str(HIDDEN);
        }
        shown.push_str(place.split_at(user_end.unwrap_or(0)).1);
        if let Some(query) = query {
            shown.push('?');
            shown.push_str(if query.is_empty() { "" } else { HIDDEN });
        }
        rest = after;
    }
    shown + rest
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_url_keeps_its_place_and_loses_its_user_and_query() {
        for (text, shown) in [
            ("POST https://h/c?comp=batch&sig=a%2Bb in 2ms", "POST https://h/c?<hidden> in 2ms"),
            (r#"{"e":"http://me:pw@h:1/a@b?x\n","n":1}"#, r#"{"e":"http://<hidden>@h:1/a@b?<hidden>\n","n":1}"#),
            ("s3://b/k=what?/f abfss://c@account/t", "s3://b/k=what?/f abfss://c@account/t"),
        ] {
            assert_eq!(without_url_secrets(text), shown);
        }
    }

    #[test]
    fn a_stores_echo_of_the_request_is_dropped() {
        let answer =
            "400: <Error><Code>ExpiredToken</Code><Message>Too old</Message><Token-0>hunter2</Token-0></Error>";
        assert_eq!(without_echo(answer), "400: <Error><Code>ExpiredToken</Code><Message>Too old</Message></Error>");
        assert_eq!(without_echo("<Error><CanonicalRequest>x-amz-security-token:hunter2"), "<Error></Error>");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_text_around_a_signed_url_lets_its_signature_through(before in ".{0,20}", path in "[a-zé/@:%]{0,9}", after in ".{0,20}") {
            let shown = without_url_secrets(&format!("{before} https://h/{path}?sv=1&sig=hunter2{after}"));
            prop_assert!(!shown.contains("hunter2"), "{}", shown);
        }
    }
}
