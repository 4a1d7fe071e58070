//! The one way in, for the command line, gRPC, Flight and workflows alike.

mod dispatch;

use std::sync::Arc;

use jiff::tz::TimeZone;

use crate::{
    Result,
    api::{Envelope, Procedure},
    catalog::Catalogs,
    clock::{self, Clock, SystemClock},
    config::Config,
    invocation::{Control, Invocation},
    report::Report,
    storage::Layer,
};

pub struct Engine {
    catalogs: Catalogs,
    zone: TimeZone,
    clock: Arc<dyn Clock>,
}

impl Engine {
    pub fn new(config: &Config) -> Result<Self> {
        Self::with(config, Arc::new(SystemClock), &[])
    }

    /// An engine with its own clock, and with layers around every store.
    pub fn with(config: &Config, clock: Arc<dyn Clock>, layers: &[Layer]) -> Result<Self> {
        let zone = config.time_zone.as_deref().map_or_else(|| Ok(TimeZone::system()), clock::parse_zone)?;
        Ok(Self { catalogs: Catalogs::new(config, layers)?, zone, clock })
    }

    pub async fn call(&self, procedure: Procedure, control: Control) -> Result<Report> {
        let envelope = procedure.envelope();
        let invocation = self.invocation(&envelope, control)?;
        dispatch::run(&self.catalogs, &procedure, &envelope, &invocation).await
    }

    fn invocation(&self, envelope: &Envelope, control: Control) -> Result<Invocation> {
        let zone = match envelope.context.time_zone.as_str() {
            "" => self.zone.clone(),
            name => clock::parse_zone(name)?,
        };
        Ok(Invocation {
            dry_run: envelope.dry_run,
            expected_snapshot_id: envelope.expected_snapshot_id,
            context: envelope.context.clone(),
            zone,
            clock: self.clock.clone(),
            control,
        })
    }
}
