//! How one layer of settings is laid over another.

use std::{collections::BTreeMap, str::FromStr};

use crate::{Error, Result, config::Secret, error::reason};

/// One layer, as it is written.
pub(super) const PROFILE: &str = "aws_profile";
pub(super) const ROLE: &str = "aws_assume_role_arn";
pub(super) const EXTERNAL_ID: &str = "aws_external_id";

pub(crate) type Keys = BTreeMap<String, Secret>;

pub(super) fn value_of<'a>(layer: &'a Keys, wanted: &str) -> Option<&'a str> {
    layer.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.0.as_str())
}

/// In the order in which a client is given them: of two values for one key, the later counts.
pub(crate) struct Settings<K>(pub Vec<(K, String)>);

/// What one cloud's keys have to do with each other.
pub(super) struct Rules<K: 'static> {
    pub places: &'static [Place<K>],
    pub identities: &'static [Identity<K>],
    /// Parts of an identity that name nobody by themselves.
    pub qualifiers: &'static [K],
    /// Keys that say nothing while they are off.
    pub switches: &'static [K],
}

/// Keys that choose between each other about where the store is.
pub(super) struct Place<K: 'static> {
    pub keys: &'static [K],
    /// These change what the others mean.
    pub modifiers: &'static [K],
}

/// One kind of credential.
pub(super) struct Identity<K: 'static> {
    /// Without one of these, the client silently turns to another kind.
    pub required: &'static [K],
    pub optional: &'static [K],
    /// Whether a lower layer may give the rest, as a platform gives the token for a role that the catalog names.
    pub may_be_completed: bool,
}

impl<K: PartialEq> Identity<K> {
    fn has(&self, key: &K) -> bool {
        self.required.contains(key) || self.optional.contains(key)
    }
}

impl<K: FromStr + PartialEq> Settings<K> {
    /// The keys that this cloud's client knows.
    pub(super) fn parse<'a>(keys: impl IntoIterator<Item = (&'a String, &'a Secret)>) -> Self {
        let parse = |(key, value): (&String, &Secret)| Some((key.to_ascii_lowercase().parse().ok()?, value.0.clone()));
        Self(keys.into_iter().filter_map(parse).collect())
    }

    pub(super) fn get(&self, wanted: &K) -> Option<&str> {
        self.0.iter().rev().find(|(key, _)| key == wanted).map(|(_, value)| value.as_str())
    }

    pub(super) fn has(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    /// A value that is neither on nor off counts as on, so that the client gets to refuse it.
    pub(super) fn is_on(&self, switch: &K) -> bool {
        let is_off = |value: &str| ["0", "false", "off", "no", "n"].iter().any(|off| value.eq_ignore_ascii_case(off));
        self.get(switch).is_some_and(|value| !is_off(value))
    }

    pub(super) fn remove(&mut self, is_unwanted: impl Fn(&K) -> bool) {
        self.0.retain(|(key, _)| !is_unwanted(key));
    }
}

impl<K: FromStr + PartialEq + Copy + AsRef<str>> Rules<K> {
    pub(super) fn is_about_identity(&self, key: &K) -> bool {
        self.identities.iter().any(|identity| identity.has(key))
    }

    pub(super) fn overlay(&self, mut below: Settings<K>, above: Settings<K>) -> Result<Settings<K>> {
        let keys = above.0.iter().map(|(key, _)| *key);
        let said: Vec<K> = keys.filter(|key| !self.switches.contains(key) || above.is_on(key)).collect();
        for place in self.places.iter().filter(|place| said.iter().any(|key| place.keys.contains(key))) {
            below.remove(|key| place.keys.contains(key) || place.modifiers.contains(key));
        }

        let names_somebody = |key: &K| self.is_about_identity(key) && !self.qualifiers.contains(key);
        let who: Vec<K> = said.into_iter().filter(names_somebody).collect();
        let meant: Vec<&Identity<K>> =
            self.identities.iter().filter(|kind| !who.is_empty() && who.iter().all(|key| kind.has(key))).collect();
        if !who.is_empty() {
            let completes = |key: &K| meant.iter().any(|kind| kind.may_be_completed && kind.has(key));
            below.remove(|key| self.is_about_identity(key) && !completes(key));
        }
        below.0.extend(above.0);

        let is_whole = |kind: &Identity<K>| kind.required.iter().all(|key| below.has(key));
        match meant.first().filter(|_| !meant.iter().any(|kind| is_whole(kind))) {
            None => Ok(below),
            Some(kind) => {
                let lacking: Vec<&str> = kind.required.iter().filter(|key| !below.has(key)).map(K::as_ref).collect();
                let given: Vec<&str> = who.iter().map(K::as_ref).collect();
                let message = format!("the catalog's storage credentials have {}", given.join(", "));
                Err(Error::precondition(reason::NO_CREDENTIALS, format!("{message}, but not {}", lacking.join(", ")))
                    .advise("Set that too, or take the others out"))
            }
        }
    }
}
