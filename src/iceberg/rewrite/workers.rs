//! Works on several files at once, within the call's memory limit and the budget of the process.

use futures::FutureExt;
use tokio::task::JoinSet;

use crate::{
    Result,
    iceberg::{
        Table,
        data::{AVRO_WINDOW_BYTES, Format, most_in_memory},
        manifest::ContentFile,
    },
    invocation::Control,
    memory::{MEGABYTE, Pool, budget},
    storage::cores,
};

/// Decoded batches, dictionaries and pages.
const OVERHEAD: u64 = 16 * MEGABYTE;
const FILES_PER_CORE_IN_A_CLOUD: usize = 8;

#[derive(Debug, Clone)]
pub(crate) struct Workers {
    /// The most that the call's jobs may take together.
    pub memory_bytes: u64,
    pub at_once: usize,
    pub control: Control,
}

/// A reader holds one compressed row group or stripe, or two copies of a window on an Avro file.
pub(crate) fn reading_cost(file: &ContentFile) -> u64 {
    if Format::named(&file.format) == Some(Format::Avro) {
        return 2 * file.size.min(AVRO_WINDOW_BYTES) + OVERHEAD;
    }
    let starts = file.split_offsets.iter().map(|offset| offset.unsigned_abs());
    let groups = starts.clone().zip(starts.skip(1).chain([file.size]));
    groups.map(|(start, end)| end.saturating_sub(start)).max().unwrap_or(file.size).min(most_in_memory())
        + OVERHEAD.min(file.size.saturating_mul(16))
}

impl Workers {
    pub(crate) fn new(table: &Table, memory_bytes: usize, control: &Control) -> Self {
        Self {
            memory_bytes: (memory_bytes as u64).min(budget().work.size()),
            at_once: cores() * if table.has_remote_data() { FILES_PER_CORE_IN_A_CLOUD } else { 1 },
            control: control.clone(),
        }
    }

    /// [`Workers::run_all`] as one stage of the call's progress.
    pub(crate) async fn run<T, Job>(&self, stage: &'static str, jobs: Vec<(u64, Job)>) -> Result<Vec<T>>
    where
        T: Send + 'static,
        Job: Future<Output = Result<T>> + Send + 'static,
    {
        self.control.begin(stage, jobs.len());
        let mut counted = Vec::new();
        for (bytes, job) in jobs {
            let control = self.control.clone();
            counted.push((bytes, job.inspect(move |_| control.advance(1))));
        }
        self.run_all(counted).await
    }

    /// Runs jobs, each given with the bytes that it needs, and returns their results in order. A job that needs more
    /// than the limit runs alone. No job is still running when this returns, also after an error.
    pub(crate) async fn run_all<T, Job>(&self, jobs: Vec<(u64, Job)>) -> Result<Vec<T>>
    where
        T: Send + 'static,
        Job: Future<Output = Result<T>> + Send + 'static,
    {
        let of_the_call = Pool::new(self.memory_bytes);
        let (mut running, mut done) = (JoinSet::<Result<(usize, T)>>::new(), Vec::new());
        let started: Result<()> = async {
            for (position, (bytes, job)) in jobs.into_iter().enumerate() {
                if running.len() >= self.at_once
                    && let Some(finished) = running.join_next().await
                {
                    done.push(finished??);
                }
                self.control.checkpoint()?;
                let own = of_the_call.reserve(bytes, &self.control).await?;
                let reserved = (own, budget().work.reserve(bytes, &self.control).await?);
                while let Some(finished) = running.try_join_next() {
                    done.push(finished??);
                }
                crate::task::spawn_in(&mut running, async move {
                    let result = job.await;
                    drop(reserved);
                    result.map(|result| (position, result))
                });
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
