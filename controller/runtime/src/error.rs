//! What an API server's errors mean.

pub use kube::{Error as ApiError, Result as ApiResult};

/// What a failure calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// Nothing is wrong: other work has yet to finish, or a cache to catch up.
    InProgress,
    /// The same request may succeed later.
    Retryable,
    /// The same request will never succeed, so something has to change first.
    Terminal,
}

pub fn classify(error: &ApiError) -> ErrorClass {
    match error {
        // The object has moved on or gone away, and the watch is about to say so.
        ApiError::Api(status) if status.is_conflict() || status.is_already_exists() => ErrorClass::InProgress,
        ApiError::Api(status) if status.code == 404 && missing_name(error).is_some() => ErrorClass::InProgress,
        ApiError::Api(status) if status.is_invalid() => ErrorClass::Terminal,
        _ => ErrorClass::Retryable,
    }
}

/// The object that a 404 names.
fn missing_name(error: &ApiError) -> Option<&str> {
    let ApiError::Api(status) = error else { return None };
    let name = &status.details.as_ref().filter(|_| status.code == 404)?.name;
    (!name.is_empty()).then_some(name)
}

/// True for a 404 that names no object: the kind is not served, or a proxy has answered.
pub fn is_kind_missing(error: &ApiError) -> bool {
    matches!(error, ApiError::Api(status) if status.code == 404) && missing_name(error).is_none()
}

pub(crate) fn is_namespace_terminating(error: &ApiError) -> bool {
    let ApiError::Api(status) = error else { return false };
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "NamespaceTerminating")
}

/// `None` if the object called `name` is gone. Only a 404 that names it says so, and any other stays an error.
pub fn unless_gone<T>(answer: ApiResult<T>, name: &str) -> ApiResult<Option<T>> {
    match answer {
        Err(error) if missing_name(&error) == Some(name) => Ok(None),
        other => other.map(Some),
    }
}

/// The server's own words, or else those of the innermost error.
pub fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    match error.downcast_ref() {
        Some(ApiError::Api(status)) => status.message.clone(),
        _ => error.source().map_or_else(|| error.to_string(), cause),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn answer(status: Value) -> ApiResult<()> {
        Err(ApiError::Api(serde_json::from_value(status).unwrap()))
    }

    #[test]
    fn only_a_404_that_names_the_object_means_that_it_is_gone() {
        let not_found = |details| answer(json!({"code": 404, "reason": "NotFound", "details": details}));
        assert_eq!(unless_gone(not_found(json!({"name": "demo"})), "demo").unwrap(), None);
        assert!(unless_gone(not_found(json!({"name": "clusters", "kind": "namespaces"})), "demo").is_err());
        for unnamed in [not_found(json!({})), answer(json!({"code": 404, "message": "404 page not found"}))] {
            let error = unless_gone(unnamed, "demo").unwrap_err();
            assert!(is_kind_missing(&error));
            assert_eq!(classify(&error), ErrorClass::Retryable);
        }
    }

    #[test]
    fn a_conflict_is_progress_and_an_invalid_object_is_terminal() {
        let class = |code, reason| classify(&answer(json!({"code": code, "reason": reason})).unwrap_err());
        assert_eq!(class(409, "Conflict"), ErrorClass::InProgress);
        assert_eq!(class(422, "Invalid"), ErrorClass::Terminal);
        assert_eq!(class(403, "Forbidden"), ErrorClass::Retryable);
    }
}
