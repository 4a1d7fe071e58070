//! Works on several files at once, within a memory limit.

use std::sync::Arc;

use tokio::{sync::Semaphore, task::JoinSet};

use crate::{
    Error, Result,
    iceberg::{
        Table,
        data::{AVRO_WINDOW_BYTES, Format},
        manifest::ContentFile,
    },
    invocation::Control,
    storage::cores,
};

const MEGABYTE: u64 = 1 << 20;
/// Decoded batches, dictionaries and pages.
const OVERHEAD: u64 = 16 * MEGABYTE;
const FILES_PER_CORE_IN_A_CLOUD: usize = 8;

#[derive(Debug, Clone)]
pub(crate) struct Workers {
    megabytes: u32,
    at_once: usize,
    control: Control,
}

/// A reader holds one compressed row group or stripe, or two copies of a window on an Avro file.
pub(crate) fn reading_cost(file: &ContentFile) -> u64 {
    if Format::named(&file.format) == Some(Format::Avro) {
        return 2 * file.size.min(AVRO_WINDOW_BYTES) + OVERHEAD;
    }
    let starts = file.split_offsets.iter().map(|offset| offset.unsigned_abs());
    let groups = starts.clone().zip(starts.skip(1).chain([file.size]));
    groups.map(|(start, end)| end.saturating_sub(start)).max().unwrap_or(file.size).saturating_add(OVERHEAD)
}

impl Workers {
    pub(crate) fn new(table: &Table, memory_bytes: usize, control: &Control) -> Self {
        Self {
            megabytes: u32::try_from(memory_bytes as u64 / MEGABYTE).unwrap_or(u32::MAX).max(1),
            at_once: cores() * if table.location.capabilities().mounted { 1 } else { FILES_PER_CORE_IN_A_CLOUD },
            control: control.clone(),
        }
    }

    /// Runs jobs, each given with the bytes that it needs, and returns their results in order. A job that needs more
    /// than the limit runs alone. No job is still running when this returns, also after an error.
    pub(crate) async fn run<T, Job>(&self, stage: &'static str, jobs: Vec<(u64, Job)>) -> Result<Vec<T>>
    where
        T: Send + 'static,
        Job: Future<Output = Result<T>> + Send + 'static,
    {
        self.control.begin(stage, jobs.len());
        let memory = Arc::new(Semaphore::new(self.megabytes as usize));
        let (mut running, mut done) = (JoinSet::<Result<(usize, T)>>::new(), Vec::new());
        let started: Result<()> = async {
            for (position, (bytes, job)) in jobs.into_iter().enumerate() {
                if running.len() >= self.at_once
                    && let Some(finished) = running.join_next().await
                {
                    done.push(finished??);
                }
                self.control.checkpoint()?;
                let needed = (bytes / MEGABYTE).min(self.megabytes.into()) as u32;
                let reserved = memory
                    .clone()
                    .acquire_many_owned(needed)
                    .await
                    .map_err(|error| Error::internal(error.to_string()))?;
                let control = self.control.clone();
                let counted = async move {
                    let result = job.await;
                    drop(reserved);
                    control.advance(1);
                    result.map(|result| (position, result))
                };
                crate::task::spawn_in(&mut running, counted);
            }
            Ok(())
        }
        .await;
        let mut rest = Vec::new();
        while let Some(finished) = running.join_next().await {
            rest.push(finished);
        }
        started?;
        for finished in rest {
            done.push(finished??);
        }
        done.sort_by_key(|(position, _)| *position);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }
}
