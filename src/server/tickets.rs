//! The datasets that Flight tickets refer to. Holding them is what pins every endpoint to one table state.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use arrow::datatypes::SchemaRef;
use uuid::Uuid;

use crate::{
    Error, Result,
    error::reason,
    report::{Dataset, Part},
};

const IDLE_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_DATASETS: usize = 1024;
/// Over all datasets. The newest one stays whatever its size.
const MAX_ROWS: u64 = 5_000_000;
/// A dataset that reads its rows later holds metadata instead, and has more parts the more there is of it.
const ROWS_FOR_AN_UNREAD_PART: u64 = 4096;

struct Pinned {
    dataset: Dataset,
    last_used: Instant,
}

#[derive(Default)]
pub(crate) struct Tickets(Mutex<HashMap<Uuid, Pinned>>);

impl Tickets {
    /// Frees what has expired, and returns the rest.
    fn living(&self, now: Instant) -> MutexGuard<'_, HashMap<Uuid, Pinned>> {
        let mut pinned = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        pinned.retain(|_, entry| now.saturating_duration_since(entry.last_used) < IDLE_LIFETIME);
        pinned
    }

    pub(crate) fn sweep(&self, now: Instant) {
        drop(self.living(now));
    }

    /// A ticket for each part.
    pub(crate) fn issue(&self, dataset: Dataset, now: Instant) -> Vec<String> {
        let mut pinned = self.living(now);
        let rows = |dataset: &Dataset| dataset.rows.unwrap_or(dataset.parts.len() as u64 * ROWS_FOR_AN_UNREAD_PART);
        while pinned.len() >= MAX_DATASETS
            || pinned.values().map(|entry| rows(&entry.dataset)).fold(rows(&dataset), u64::saturating_add) > MAX_ROWS
        {
            let Some(stalest) = pinned.iter().min_by_key(|(_, entry)| entry.last_used).map(|(id, _)| *id) else {
                break;
            };
            pinned.remove(&stalest);
        }
        let id = Uuid::new_v4();
        let tickets = (0..dataset.parts.len()).map(|part| format!("{id}/{part}")).collect();
        pinned.insert(id, Pinned { dataset, last_used: now });
        tickets
    }

    pub(crate) fn redeem(&self, ticket: &[u8], now: Instant) -> Result<(SchemaRef, Part)> {
        let foreign = || Error::invalid("this is not one of Lakeside's tickets; get one from GetFlightInfo");
        let (id, part) = parse(ticket).ok_or_else(foreign)?;
        let mut pinned = self.living(now);
        let entry = pinned.get_mut(&id).ok_or_else(|| {
            let message = "the ticket has expired, or is from another sidecar or from before a restart; \
                           call GetFlightInfo again and read every endpoint anew";
            Error::not_found(reason::TICKET_EXPIRED, message)
        })?;
        entry.last_used = now;
        Ok((entry.dataset.schema.clone(), entry.dataset.parts.get(part).ok_or_else(foreign)?.clone()))
    }
}

fn parse(ticket: &[u8]) -> Option<(Uuid, usize)> {
    let (id, part) = std::str::from_utf8(ticket).ok()?.split_once('/')?;
    Some((id.parse().ok()?, part.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::file_dataset;

    fn issue(tickets: &Tickets, rows: u64, now: Instant) -> String {
        tickets.issue(Dataset { rows: Some(rows), ..file_dataset(Vec::new()) }, now).remove(0)
    }

    #[test]
    fn a_ticket_lives_for_an_hour_after_its_last_use() {
        let (tickets, start) = (Tickets::default(), Instant::now());
        let ticket = issue(&tickets, 1, start);
        let read_at = |minutes: u64| tickets.redeem(ticket.as_bytes(), start + Duration::from_secs(60 * minutes));
        assert!(read_at(59).is_ok() && read_at(118).is_ok());
        assert_eq!(read_at(179).err().unwrap().reason, "TICKET_EXPIRED");
    }

    #[test]
    fn the_stalest_datasets_make_room() {
        let (tickets, start) = (Tickets::default(), Instant::now());
        let first = issue(&tickets, 1, start);
        let later = start + Duration::from_secs(1);
        let rest: Vec<_> = (0..MAX_DATASETS).map(|_| issue(&tickets, 1, later)).collect();
        assert!(tickets.redeem(first.as_bytes(), later).is_err() && tickets.redeem(rest[0].as_bytes(), later).is_ok());
        let huge = issue(&tickets, MAX_ROWS + 1, later);
        assert!(tickets.redeem(huge.as_bytes(), later).is_ok());
        assert_eq!(tickets.living(later).len(), 1);
    }

    #[test]
    fn large_datasets_of_unknown_size_count_against_the_limit() {
        let (tickets, now, small) = (Tickets::default(), Instant::now(), file_dataset(Vec::new()));
        for _ in 0..100 {
            let parts = vec![small.parts[0].clone(); 64];
            tickets.issue(Dataset { rows: None, parts, schema: small.schema.clone() }, now);
        }
        assert_eq!(tickets.living(now).len(), 19);
    }
}
