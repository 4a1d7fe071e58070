//! Fails each storage request of each procedure in turn, on tables that Java wrote.

mod iceberg;
mod paimon;

use std::collections::BTreeSet;

use lakeside::{
    ErrorKind, Result,
    api::{Procedure, cell::Value},
    report::{FAILED, Report},
};

use super::{
    lake::{Lake, paths},
    store::{Fault, Request, Script},
};

/// Takes the released procedures, a list that cannot grow. The names of the extended ones go after them.
macro_rules! a_test_for_each {
    ($($released:tt)*) => {
        super::tests_of! {
            $($released)*;
            rewrite_data_files,
            rewrite_manifests,
            rewrite_position_delete_files,
            convert_equality_deletes,
            remove_unexisting_files,
            remove_unexisting_manifests,
            repair_earliest_snapshot,
            compact_manifest,
            drop_partition,
            create_branch,
            delete_branch,
            rename_branch,
            fast_forward,
            trigger_tag_automatic_creation,
            cherrypick_snapshot,
            set_current_snapshot,
            erase,
        }
    };
}
use a_test_for_each;

/// A test for each procedure of the API, which passes its name and an empty request to the module's `cases`. An
/// extended one passes its name to `extended_cases`.
macro_rules! tests_of {
    ($($variant:ident($request:ident) $name:ident,)*; $($extended:ident,)*) => {
        $(#[tokio::test]
        async fn $name() {
            let request = |table| lakeside::api::$request { table, ..Default::default() }.into();
            cases(stringify!($name), request).await;
        })*

        $(#[tokio::test]
        async fn $extended() {
            extended_cases(stringify!($extended)).await;
        })*

        #[test]
        fn every_procedure_has_a_test() {
            let signatures = lakeside::call::signatures().unwrap();
            let all: BTreeSet<&str> = signatures.iter().map(|signature| signature.name.as_str()).collect();
            assert_eq!(all, BTreeSet::from([$(stringify!($name),)* $(stringify!($extended)),*]), "add the new one to `a_test_for_each`");
        }
    };
}
use tests_of;

/// Only a procedure that the format does not have, or one that never writes, may go without cases.
async fn needs_no_case(lake: &Lake, request: fn(String) -> Procedure) {
    let (request, sidecar) = (request(format!("test.{}", lake.table)), lake.sidecar(Script::default()));
    let reason = sidecar.send(request.clone()).await.err().map(|error| error.reason);
    let expected = (!matches!(request, Procedure::Verify(_))).then_some("UNSUPPORTED");
    assert_eq!(reason, expected, "{} needs a fault case", request.envelope().procedure);
    assert!(sidecar.script().writes().is_empty());
}

/// For an extended procedure that the format does not have.
async fn is_refused(lake: &Lake, procedure: &str, arguments: &str) {
    let sidecar = lake.sidecar(Script::default());
    let reason = sidecar.call(procedure, arguments).await.err().map(|error| error.reason);
    assert_eq!(reason, Some("UNSUPPORTED"), "{procedure} needs a fault case");
    assert!(sidecar.script().writes().is_empty());
}

/// A call, and the table that it starts from.
#[derive(Clone, Copy)]
struct Case<'a> {
    start: &'a Lake,
    procedure: &'a str,
    arguments: &'a str,
}

/// A copy of the table after a call that met a fault.
struct Struck {
    lake: Lake,
    fault: Fault,
    context: String,
    outcome: Result<Report>,
    open_uploads: usize,
}

impl Case<'_> {
    /// `maintain` reports a table's failure in its row. Here that is an error, as with any other call.
    async fn run(&self, lake: &Lake, script: Script) -> (Result<Report>, Script) {
        let sidecar = lake.sidecar(script);
        let outcome = sidecar.call(self.procedure, self.arguments).await.and_then(|report| {
            match report.rows.first().and_then(|row| row.cells.last()?.value.clone()) {
                Some(Value::Text(error)) if report.has(FAILED) => {
                    Err(lakeside::Error::new(ErrorKind::Unavailable, "TABLE_FAILED", error))
                }
                _ => Ok(report),
            }
        });
        (outcome, std::mem::take(&mut *sidecar.script()))
    }

    async fn repeat(&self, lake: &Lake) -> Result<Report> {
        self.run(lake, Script::default()).await.0
    }

    /// The table after an undisturbed call, which must change it.
    async fn clean(&self) -> (Lake, Report) {
        let lake = self.start.copy();
        let (outcome, script) = self.run(&lake, Script::default()).await;
        let report = outcome.unwrap();
        assert!(!script.writes().is_empty(), "{}({}) does nothing", self.procedure, self.arguments);
        (lake, report)
    }

    /// Each write with each fault, and each read with one. The quick run takes only every seventh read.
    async fn scripts(&self) -> Vec<Script> {
        use Fault::{After, Before, Crash, Outage};
        let is_long = std::env::var("LAKESIDE_SCHEDULES").is_ok();
        let (mut scripts, mut counted) = (Vec::new(), 0);
        for deletes_in_bulk in [false, true] {
            let requests =
                self.run(&self.start.copy(), Script { deletes_in_bulk, ..Script::default() }).await.1.requests;
            if std::mem::replace(&mut counted, requests.len()) == requests.len() {
                continue;
            }
            for (number, request) in requests.into_iter().enumerate() {
                let faults: &[Fault] = match request {
                    Request::Delete if deletes_in_bulk => &[Before, After],
                    _ if deletes_in_bulk => &[],
                    Request::Read if is_long || number % 7 == 0 => &[[Before, After][number % 2]],
                    Request::Read => &[],
                    // Further failures take away the looks by which a commit learns that it has landed.
                    Request::Create => &[Before, After, Crash, Outage(1), Outage(2), Outage(usize::MAX)],
                    Request::Write | Request::Delete => &[Before, After, Crash],
                };
                let script =
                    |fault: &Fault| Script { fault: Some((number, *fault)), deletes_in_bulk, ..Script::default() };
                scripts.extend(faults.iter().map(script));
            }
        }
        scripts
    }

    /// A cancel during each request. The quick run takes only every third read.
    async fn cancels(&self) -> Vec<Script> {
        let is_long = std::env::var("LAKESIDE_SCHEDULES").is_ok();
        let requests = self.run(&self.start.copy(), Script::default()).await.1.requests.into_iter().enumerate();
        let chosen = requests.filter(|(number, request)| is_long || *request != Request::Read || number % 3 == 0);
        chosen.map(|(number, _)| Script { fault: Some((number, Fault::Cancel)), ..Script::default() }).collect()
    }

    async fn strike(&self, script: Script) -> Struck {
        let (lake, (number, fault)) = (self.start.copy(), script.fault.unwrap());
        let bulk = if script.deletes_in_bulk { ", deleting in bulk" } else { "" };
        let context =
            format!("{}({}) on {}, {fault:?} at request {number}{bulk}", self.procedure, self.arguments, lake.table);
        let (outcome, script) = self.run(&lake, script).await;
        if let Err(error) = &outcome {
            let cause = if fault == Fault::Cancel { "cancelled" } else { "injected" };
            assert!(error.message.contains(cause), "{context}: {error}");
        }
        Struck { lake, fault, context, outcome, open_uploads: script.uploads_begun - script.uploads_ended }
    }

    /// The store refuses to delete one file, for each kind that a clean run reports. The call must fail and name it.
    async fn reports_refused_deletes(&self) {
        let (clean, report) = self.clean().await;
        let mut kinds = BTreeSet::new();
        let gone = &paths(&report) & &(&self.start.files() - &clean.files());
        for file in gone.iter().filter(|file| kinds.insert(kind_of(file))) {
            let lake = self.start.copy();
            let script = Script { protected: Some(file.clone()), deletes_in_bulk: true, ..Script::default() };
            let error = self.run(&lake, script).await.0.err().unwrap_or_else(|| panic!("{file} counts as deleted"));
            assert!(error.reason == "STORAGE_DENIED" && error.message.contains(file), "{file}: {error}");
            assert!(lake.files().contains(file));
        }
    }
}

/// A path without the parts that differ from one run to the next.
fn kind_of(path: &str) -> String {
    let (directory, name) = path.rsplit_once('/').unwrap_or_default();
    let words = name.split(['-', '.']).filter(|word| word.chars().all(char::is_alphabetic));
    let words: Vec<_> = words.filter(|word| !word.chars().all(|letter| letter.is_ascii_hexdigit())).collect();
    format!("{directory}/{}", words.join("-"))
}
