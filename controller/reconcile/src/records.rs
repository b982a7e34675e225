//! Writes the record of a pool, a host or a cluster, for the controller of that kind.

use crate::error::Error;
use kube::ResourceExt;
use winpool_api::keys::FINALIZER;
use winpool_model::record::{Record, Recorded, State};
use winpool_plan::record::{RecordStep, may_release_orphan};
use winpool_runtime::{Object, Writer};

/// Returns the record that a `Save` has stored.
pub async fn act<S: State<Subject: Object>>(
    writer: &Writer,
    subject: &Recorded<S>,
    step: RecordStep<S>,
) -> Result<Option<Record<S>>, Error> {
    match step {
        RecordStep::Save(state) => return Ok(writer.save(&subject.record_of(state), "stored the record").await?),
        RecordStep::PatchSubject(patch) => {
            writer.patch(&*subject.object, patch, "brought the object in line with its record").await?;
        }
        RecordStep::Remove => {
            if let Some(record) = subject.record.as_ref().filter(|record| record.is_stored()) {
                delete(writer, record).await?;
            }
            writer.set_finalizer(&*subject.object, FINALIZER, false).await?;
        }
        RecordStep::Release => {
            if let Some(record) = &subject.record {
                writer.set_finalizer(&**record, FINALIZER, false).await?;
            }
        }
    }
    Ok(None)
}

/// Fails if the record has changed since it was read, as by a claim.
pub async fn delete<S: State>(writer: &Writer, record: &Record<S>) -> Result<(), Error> {
    let released = writer.set_finalizer(record, FINALIZER, false).await?;
    if record.metadata.deletion_timestamp.is_none() {
        writer.delete_unchanged(released.as_ref().unwrap_or(record), "deleted the record").await?;
    }
    Ok(())
}

/// For a record whose user's object is absent. True while the record is being deleted and must stay.
pub async fn release_orphan<S: State>(
    writer: &Writer,
    record: &Record<S>,
    has_dependents: bool,
) -> Result<bool, Error> {
    if may_release_orphan(record, has_dependents) {
        writer.set_finalizer(record, FINALIZER, false).await?;
        return Ok(false);
    }
    Ok(record.metadata.deletion_timestamp.is_some() && !record.finalizers().is_empty())
}
