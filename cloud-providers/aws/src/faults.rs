//! What EC2's error codes mean.

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use std::time::Duration;
use winpool_cloud::{Cause, Fault};
use winpool_model::Reason;

pub fn fault<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static>(error: SdkError<E>) -> Fault {
    let fault = match (error.code(), error.raw_response()) {
        (Some(code), Some(reply)) => classify(reply.status().as_u16(), code, error.message().unwrap_or_default()),
        _ => Fault::within(&error),
    };
    fault.caused_by(error)
}

/// The encoded part of a denial is long, and of no use without another permission.
pub fn said(code: &str, message: &str) -> String {
    format!("AWS says {code}: {}", message.split("Encoded authorization").next().unwrap_or_default().trim())
}

/// By code, since throttling and a lack of capacity come with the statuses of server errors.
pub fn classify(status: u16, code: &str, message: &str) -> Fault {
    let said = said(code, message);
    let cause = match code {
        "RequestLimitExceeded" | "Throttling" | "ThrottlingException" => return Fault::Throttled(Duration::ZERO),
        "IdempotentInstanceTerminated" => return Fault::Terminal(Reason::HostLost.message(said)),
        "UnfulfillableCapacity" | "Unsupported" | "ReservationCapacityExceeded" | "SpotMaxPriceTooLow" => {
            Cause::Capacity
        }
        _ if code.starts_with("Insufficient") => Cause::Capacity,
        "MaxSpotInstanceCountExceeded" => Cause::Quota,
        _ if code.ends_with("LimitExceeded") => Cause::Quota,
        "UnauthorizedOperation" | "AccessDenied" | "OptInRequired" | "Blocked" | "PendingVerification" => {
            Cause::Permission
        }
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Cause::Permission,
        // What Amazon's images give once they have turned private.
        "AuthFailure" if message.contains("image") => Cause::Image,
        _ if code.starts_with("InvalidAMIID") => Cause::Image,
        "AuthFailure" | "InvalidClientTokenId" | "SignatureDoesNotMatch" | "ExpiredToken" | "RequestExpired" => {
            Cause::Credentials
        }
        _ if status >= 500 => return Fault::unknown(said),
        _ => Cause::Settings,
    };
    cause.fault(said)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_code_has_its_own_remedy_and_only_capacity_moves_on() {
        for (status, code, message, expected) in [
            (503, "RequestLimitExceeded", "", "throttled"),
            (500, "InsufficientInstanceCapacity", "", "terminal InsufficientCapacity"),
            (400, "InsufficientFreeAddressesInSubnet", "", "terminal InsufficientCapacity"),
            (400, "Unsupported", "", "terminal InsufficientCapacity"),
            (400, "IdempotentInstanceTerminated", "", "terminal HostLost"),
            (400, "VcpuLimitExceeded", "", "QuotaExceeded"),
            (400, "MaxSpotInstanceCountExceeded", "", "QuotaExceeded"),
            (403, "UnauthorizedOperation", "", "PermissionDenied"),
            (400, "AuthFailure.ServiceLinkedRoleCreationNotPermitted", "", "PermissionDenied"),
            (401, "AuthFailure", "AWS was not able to validate the provided access credentials", "CredentialsRejected"),
            (400, "AuthFailure", "Not authorized for images: [ami-1]", "ImageUnavailable"),
            (400, "InvalidAMIID.Unavailable", "", "ImageUnavailable"),
            (400, "InvalidSubnetID.NotFound", "", "InvalidPlatformConfig"),
            (500, "InternalError", "", "unknown"),
        ] {
            assert_eq!(classify(status, code, message).summary(), expected, "{code}");
        }
        assert_eq!(said("Denied", "No. Encoded authorization failure message: xyz"), "AWS says Denied: No.");
    }
}
