//! The API servers of the management cluster and the hosted cluster. They keep JSON, and know nothing of faults.

mod kind;
mod object;
mod request;
mod schema;
mod selector;
mod status;
mod store;

pub use kind::{CONTROL_PLANE_NAMESPACE, Kind, NAMESPACE};
pub use object::{Object, items, text};
pub use request::{Request, Verb};
pub use selector::Selector;
pub use status::Status;
pub use store::{Change, Part, Store};
