//! Which certificate requests to approve.

use crate::node;
use k8s_openapi::api::certificates::v1::CertificateSigningRequestSpec as Request;
use k8s_openapi::api::core::v1::Node;
use std::net::IpAddr;
use winpool_api::WindowsMachine;
use winpool_api::machine::{BOOTSTRAP_NAMESPACE, NodeIdentity};
use x509_parser::cri_attributes::ParsedCriAttribute;
use x509_parser::oid_registry::{OID_X509_COMMON_NAME, OID_X509_ORGANIZATION_NAME};
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest, parse_x509_pem};

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";
const NODES_GROUP: &str = "system:nodes";
/// A kubelet's has less than 1 KiB.
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// Whether the request is this machine's to answer for. Client renewals and OVN's requests have other approvers.
pub fn concerns(request: &Request, machine: &WindowsMachine) -> bool {
    let requester = match (request.signer_name.as_str(), &machine.spec.node) {
        (CLIENT_SIGNER, Some(_)) => {
            format!("system:serviceaccount:{BOOTSTRAP_NAMESPACE}:{}", machine.bootstrap_account())
        }
        (SERVING_SIGNER, Some(identity)) => node_user(identity),
        _ => return false,
    };
    request.username.as_ref() == Some(&requester)
}

pub enum Decision<'a> {
    Approve(&'a WindowsMachine),
    /// It stays pending, and the machine is told why.
    Refuse(&'a WindowsMachine, &'static str),
}

/// `claimants` are the machines that the request [`concerns`]. Two can have recorded one name, and then only the one that
/// owns the Node passes.
pub fn decide<'a>(
    request: &Request,
    claimants: &[&'a WindowsMachine],
    node_with_same_name: Option<&Node>,
) -> Option<Decision<'a>> {
    let mut refusal = None;
    for machine in claimants {
        match check(request, machine, node_with_same_name) {
            Ok(()) => return Some(Decision::Approve(machine)),
            Err(why) => refusal = refusal.or(Some(Decision::Refuse(machine, why))),
        }
    }
    refusal
}

/// `node_with_same_name` is the Node that has the machine's node name. The error says why the request stays pending.
pub fn check(
    request: &Request,
    machine: &WindowsMachine,
    node_with_same_name: Option<&Node>,
) -> Result<(), &'static str> {
    let identity =
        machine.spec.node.as_ref().filter(|_| concerns(request, machine)).ok_or("it is not this machine's")?;
    let is_serving = request.signer_name == SERVING_SIGNER;
    ensure(node_with_same_name.is_none_or(|node| node::is(node, identity)), "another Node has that name")?;
    if is_serving {
        ensure(node_with_same_name.is_some(), "the Node is not registered")?;
        ensure(request.groups.iter().flatten().any(|group| group == NODES_GROUP), "the requester is not a node")?;
    } else {
        ensure(machine.spec.running.is_none() && !machine.is_deleting(), "the machine is not joining")?;
    }

    let purpose = if is_serving { "server auth" } else { "client auth" };
    let mut usages: Vec<_> = request.usages.iter().flatten().filter(|usage| *usage != "key encipherment").collect();
    usages.sort_by_key(|usage| *usage != purpose);
    ensure(usages == [purpose, "digital signature"], "its usages are not a kubelet's")?;

    ensure(request.request.0.len() <= MAX_REQUEST_BYTES, "it is larger than 16 KiB")?;
    // Parsers differ in which of several blocks they take, and the signer must sign what was checked.
    ensure(String::from_utf8_lossy(&request.request.0).matches("-----BEGIN").count() == 1, "it is not one PEM block")?;
    let (_, pem) = parse_x509_pem(&request.request.0).map_err(|_| "it is not PEM")?;
    let (_, parsed) =
        X509CertificationRequest::from_der(&pem.contents).map_err(|_| "it is not a certificate request")?;
    parsed.verify_signature().map_err(|_| "its signature is wrong")?;
    ensure(has_subject(&parsed, identity), "it asks for another name")?;
    let names = alternative_names(&parsed)?;
    ensure(names.is_empty() != is_serving, "only a serving certificate has addresses, and it must")?;
    ensure(names.iter().all(|name| is_recorded(name, identity)), "it asks for an address that is not the node's")
}

fn ensure(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn node_user(identity: &NodeIdentity) -> String {
    format!("system:node:{}", identity.name)
}

fn has_subject(parsed: &X509CertificationRequest, identity: &NodeIdentity) -> bool {
    let subject: Vec<_> = parsed.certification_request_info.subject.iter_attributes().collect();
    let has = |kind, value: &str| subject.iter().any(|part| *part.attr_type() == kind && part.as_str() == Ok(value));
    subject.len() == 2
        && has(OID_X509_COMMON_NAME, &node_user(identity))
        && has(OID_X509_ORGANIZATION_NAME, NODES_GROUP)
}

/// Whatever is not understood is refused, since the signer might understand it.
fn alternative_names<'a>(parsed: &'a X509CertificationRequest) -> Result<Vec<&'a GeneralName<'a>>, &'static str> {
    let mut names = Vec::new();
    for attribute in parsed.certification_request_info.iter_attributes() {
        let ParsedCriAttribute::ExtensionRequest(requested) = attribute.parsed_attribute() else {
            return Err("it has an attribute that no kubelet sends");
        };
        for extension in &requested.extensions {
            let ParsedExtension::SubjectAlternativeName(listed) = extension.parsed_extension() else {
                return Err("it has an extension that no kubelet sends");
            };
            names.extend(&listed.general_names);
        }
    }
    Ok(names)
}

fn is_recorded(name: &GeneralName, identity: &NodeIdentity) -> bool {
    let mut recorded = [&identity.name, &identity.address].into_iter().chain(&identity.aliases);
    match name {
        GeneralName::DNSName(dns) => recorded.any(|own| own == dns && own.parse::<IpAddr>().is_err()),
        GeneralName::IPAddress(bytes) => recorded.filter_map(|own| own.parse().ok()).any(|own| match own {
            IpAddr::V4(own) => own.octets() == *bytes,
            IpAddr::V6(own) => own.octets() == *bytes,
        }),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{machine, node_of};
    use k8s_openapi::ByteString;
    use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SanType};

    const BOOTSTRAP: &str = "system:serviceaccount:kube-system:winpool-a-nonce";
    const NODE: &str = "system:node:a";

    fn request(requester: &str, name: &str, sans: &[&str], edit: impl FnOnce(&mut CertificateParams)) -> Request {
        let mut params = CertificateParams::new(sans.iter().map(|san| san.to_string()).collect::<Vec<_>>()).unwrap();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, NODES_GROUP);
        params.distinguished_name.push(DnType::CommonName, name);
        edit(&mut params);
        let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
        let (signer, purpose) =
            if requester == NODE { (SERVING_SIGNER, "server auth") } else { (CLIENT_SIGNER, "client auth") };
        Request {
            request: ByteString(pem.into_bytes()),
            signer_name: signer.into(),
            username: Some(requester.into()),
            groups: Some(vec![NODES_GROUP.into()]),
            usages: Some(vec!["digital signature".into(), purpose.into()]),
            ..Default::default()
        }
    }

    #[test]
    fn a_client_request_passes_only_from_its_own_account_for_its_own_name_while_joining() {
        let (joining, good) = (machine("a", None), request(BOOTSTRAP, NODE, &[], |_| ()));
        assert_eq!(check(&good, &joining, None), Ok(()));
        let masters =
            |params: &mut CertificateParams| params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        for bad in [
            request(BOOTSTRAP, "system:node:b", &[], |_| ()),
            request(BOOTSTRAP, "system:node:a.evil", &[], |_| ()),
            request(BOOTSTRAP, NODE, &["a"], |_| ()),
            request(BOOTSTRAP, NODE, &[], masters),
            request("system:serviceaccount:kube-system:winpool-b-nonce", NODE, &[], |_| ()),
            Request {
                usages: Some(vec!["client auth".into(), "digital signature".into(), "server auth".into()]),
                ..good.clone()
            },
            Request { signer_name: "kubernetes.io/kube-apiserver-client".into(), ..good.clone() },
            Request { request: ByteString(b"junk".into()), ..good.clone() },
        ] {
            assert!(check(&bad, &joining, None).is_err(), "{bad:?}");
        }
        let mut foreign = node_of(&joining, "v1.33.4");
        foreign.spec = None;
        assert_eq!(check(&good, &joining, Some(&foreign)), Err("another Node has that name"));
        assert_eq!(check(&good, &machine("a", Some("old")), None), Err("the machine is not joining"));
    }

    #[test]
    fn a_serving_request_may_hold_what_the_cloud_calls_the_node() {
        let mut vm = machine("a", Some("old"));
        let (node, public) = (node_of(&vm, "v1.33.4"), ["203.0.113.9", "2001:db8::9", "ec2.example.com"]);
        let asked = request(NODE, NODE, &[&["a", "192.0.2.7"], &public[..]].concat(), |_| ());
        assert!(check(&asked, &vm, Some(&node)).is_err());
        vm.spec.node.as_mut().unwrap().aliases = public.map(String::from).into();
        assert_eq!(check(&asked, &vm, Some(&node)), Ok(()));
    }

    #[test]
    fn a_second_request_cannot_hide_behind_one_that_the_signer_would_skip() {
        let pem = |name| String::from_utf8(request(BOOTSTRAP, name, &[], |_| ()).request.0).unwrap();
        let both = pem(NODE).replace("END CERTIFICATE REQUEST", "END X") + &pem("system:node:b");
        let smuggled = Request { request: ByteString(both.into_bytes()), ..request(BOOTSTRAP, NODE, &[], |_| ()) };
        assert_eq!(check(&smuggled, &machine("a", None), None), Err("it is not one PEM block"));
    }

    #[test]
    fn a_serving_request_passes_only_with_recorded_addresses() {
        let running = machine("a", Some("old"));
        let node = node_of(&running, "v1.33.4");
        let good = request(NODE, NODE, &["a", "192.0.2.7"], |_| ());
        assert_eq!(check(&good, &running, Some(&node)), Ok(()));
        assert!(check(&good, &running, None).is_err());
        let email = |params: &mut CertificateParams| {
            params.subject_alt_names.push(SanType::Rfc822Name("a".try_into().unwrap()))
        };
        for bad in [
            request(NODE, NODE, &["a", "kubernetes.default"], |_| ()),
            request(NODE, NODE, &["a", "192.0.2.8"], |_| ()),
            request(NODE, NODE, &[], |_| ()),
            request(NODE, NODE, &["a"], email),
            request(NODE, "system:node:b", &["a"], |_| ()),
            Request { groups: None, ..good },
        ] {
            assert!(check(&bad, &running, Some(&node)).is_err(), "{bad:?}");
        }
    }
}
