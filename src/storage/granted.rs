//! The stores as one table reaches them, with what its catalog's server hands out.

use std::sync::Arc;

use super::{
    Granted, Location, Storage,
    renewed::no_credentials,
    vended::{Loan, Vendor},
};
use crate::{Result, error::reason};

impl Storage {
    pub(crate) fn lacks_credentials_for(&self, location: &Location) -> bool {
        self.store(location).is_err_and(|error| error.reason == reason::NO_CREDENTIALS)
    }

    /// The same stores, with what the server hands out wherever that applies.
    pub(crate) async fn vended_by(&self, vendor: Arc<dyn Vendor>) -> Result<Self> {
        let mut grants = vendor.grants().await?;
        grants.sort_by_key(|grant| std::cmp::Reverse(grant.prefix.len()));
        let granted = grants.into_iter().map(|first| Granted {
            prefix: Location::parse(&first.prefix).ok(),
            storage: Self {
                settings: Arc::new(self.settings.with_credentials_given(first.place())),
                stores: Arc::default(),
                oss_creators: Arc::default(),
                loan: Some(Arc::new(Loan { vendor: vendor.clone(), first })),
                ..self.clone()
            },
        });
        Ok(Self { granted: granted.collect(), ..self.clone() })
    }

    /// Fails if the server handed out nothing for a table in a cloud, and we have or want no credentials of our own.
    pub(crate) fn check_granted(&self, table: &Location, is_required: bool) -> Result<()> {
        let lacks = !table.capabilities().directories && self.granted_for(table).is_none();
        if lacks && is_required {
            return Err(no_credentials(format!("the catalog hands out no credentials for {table}"))
                .advise("Have its server do so, or unset `vended_credentials` and `remote_signing`"));
        }
        Ok(())
    }

    pub(super) fn granted_for(&self, file: &Location) -> Option<&Self> {
        let covers = |prefix: &Location| {
            prefix.store() == file.store() && file.key().as_ref().starts_with(prefix.key().as_ref())
        };
        let applies = |granted: &&Granted| {
            granted.prefix.as_ref().is_none_or(covers)
                && granted.storage.loan.as_ref().is_some_and(|loan| loan.first.serves(file))
        };
        self.granted.iter().find(applies).map(|granted| &granted.storage)
    }
}
