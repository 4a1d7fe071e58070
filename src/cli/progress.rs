//! The progress bar of a running call.

use std::{
    convert::Infallible,
    io::{IsTerminal, stderr},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::terminal::printable;
use crate::{Result, api::Operation};

/// A call that is quicker than this shows no bar.
const DELAY: Duration = Duration::from_millis(300);

/// Draws on standard error, if that is a terminal, until dropped.
pub(crate) async fn follow(watch: impl Future<Output = Result<BoxStream<'static, Result<Operation>>>>) -> Infallible {
    if stderr().is_terminal() {
        tokio::time::sleep(DELAY).await;
        if let Ok(mut states) = watch.await {
            let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
            bar.enable_steady_tick(DELAY);
            while let Some(Ok(operation)) = states.next().await {
                let template = match operation.total {
                    0 => "{spinner} {msg} {elapsed}",
                    _ => "{spinner} {msg} {wide_bar} {pos}/{len} {elapsed}",
                };
                bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
                bar.set_message(printable(&operation.stage).into_owned());
                bar.set_length(operation.total);
                bar.set_position(operation.done);
            }
        }
    }
    std::future::pending().await
}
