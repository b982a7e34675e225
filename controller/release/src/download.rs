//! Streams a response into the store.

use crate::store::{Partial, Store};
use reqwest::Response;
use std::io::Write;
use winpool_net::http::Error;

pub async fn save(mut response: Response, store: &Store, max_gib: u64) -> Result<Partial, Error> {
    let max_bytes = max_gib << 30;
    let too_large = || Err(format!("it is larger than {max_gib} GiB").into());
    if response.content_length() > Some(max_bytes) {
        return too_large();
    }
    let mut partial = store.begin().map_err(not_stored)?;
    while let Some(chunk) = response.chunk().await? {
        partial.write_all(&chunk).map_err(not_stored)?;
        if partial.size > max_bytes {
            return too_large();
        }
    }
    Ok(partial)
}

pub fn not_stored(error: std::io::Error) -> Error {
    Error::new(format!("the controller's cache cannot store it ({error})"), error)
}
