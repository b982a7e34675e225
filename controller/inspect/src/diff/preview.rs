//! Where the controller's decisions about a pool would lead.

use crate::dry_run::{DryRun, Lookup};
use std::collections::BTreeSet;
use winpool_api::WindowsNodePool;
use winpool_model::StatusMessage;
use winpool_observe::pool::{PoolMemory, PoolObservation};
use winpool_plan::pool::forecast::{self, Forecast};

pub struct Preview {
    pub version: String,
    pub forecast: Forecast,
    pub footprint: Footprint,
}

/// Two pools with the same footprint differ only in what changes live.
#[derive(Clone, Default, PartialEq)]
pub struct Footprint {
    pub revision: String,
    /// Digest of what only a new VM can take.
    pub launch: Option<String>,
    /// The machines that no upgrade could make fit.
    pub unfit: BTreeSet<String>,
}

impl DryRun {
    pub(super) async fn preview(&self, pool: &WindowsNodePool) -> Result<Preview, StatusMessage> {
        let pool = self.with_record(pool);
        let request = self.request(&pool).await;
        let mut finder = Lookup(&self.releases);
        let observation = PoolObservation::take(&self.observer, request, &mut PoolMemory::default(), &mut finder).await;
        observation.with_input(|input| {
            let (build, _) = input.target.map_err(Clone::clone)?;
            let footprint = Footprint {
                revision: build.revision.clone(),
                launch: input.template.map(|template| template.settings.clone()),
                unfit: forecast::unfit(input),
            };
            Ok(Preview { version: build.version.clone(), forecast: forecast::of(input), footprint })
        })
    }
}
