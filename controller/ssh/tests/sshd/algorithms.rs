//! Key exchanges, ciphers, MACs and host keys.

use crate::server::{Host, assert_refused, call, call_with, hosts, output};
use winpool_model::Reason;
use winpool_ssh::SshConnection;

/// What OpenSSH's client of that version offers by default.
fn offered_by_openssh(host: &Host, keyword: &str) -> Vec<String> {
    let settings = output(host.program("bin/ssh").args(["-T", "-F", "none", "-G", "127.0.0.1"]));
    let list = settings.lines().find_map(|line| line.strip_prefix(&format!("{} ", keyword.to_lowercase()))).unwrap();
    list.split(',').map(String::from).collect()
}

#[tokio::test]
async fn each_algorithm_of_opensshs_client_is_enough_alone() {
    for host in hosts() {
        for keyword in ["KexAlgorithms", "Ciphers", "MACs", "HostKeyAlgorithms"] {
            let mut names = offered_by_openssh(&host, keyword);
            // russh has no UMAC, a host key is never on a security key, and certificates have a test of their own.
            names.retain(|name| !["umac-", "sk-", "-cert-"].iter().any(|part| name.contains(part)));
            assert!(names.len() >= 6, "{names:?}");
            if keyword == "KexAlgorithms" {
                // The post-quantum exchanges that FIPS allows are not among the defaults.
                let known = output(host.program("bin/ssh").args(["-Q", "kex"]));
                names.extend(
                    known.lines().filter(|name| name.starts_with("mlkem") && name.contains("nistp")).map(String::from),
                );
            }
            for name in names {
                // The other ciphers use no MAC.
                let sshd = host.serve(&format!("{keyword} {name}\nCiphers aes128-ctr"));
                assert_eq!(call(&sshd.with_key()).await, Ok(()));
            }
        }
    }
}

#[tokio::test]
async fn a_hardened_sshd_takes_a_large_upload_while_it_changes_keys() {
    let content: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(3 << 20).collect();
    for host in hosts() {
        host.write("banner", "Nur für Befugte.\r\n");
        let sshd = host.serve(
            "KexAlgorithms ecdh-sha2-nistp256,ecdh-sha2-nistp384\nCiphers aes128-gcm@openssh.com\nMACs umac-128@openssh.com\n\
             HostKeyAlgorithms rsa-sha2-256\nCompression yes\nRekeyLimit 512K\nBanner HOME/banner\nMaxAuthTries 1\n\
             MaxSessions 2\nDisableForwarding yes\nPermitTTY no\nAllowGroups Administrators\nAuthenticationMethods publickey",
        );
        assert_eq!(call_with(&sshd.with_key(), None, &content).await, Ok(()));
    }
}

#[tokio::test]
async fn a_mismatch_names_the_setting_and_both_lists() {
    for host in hosts() {
        for (keyword, theirs, ours) in [
            (
                "KexAlgorithms",
                "diffie-hellman-group1-sha1,diffie-hellman-group14-sha1",
                "diffie-hellman-group14-sha256",
            ),
            ("Ciphers", "3des-cbc,aes256-cbc", "aes256-ctr"),
            ("MACs", "hmac-md5,umac-64@openssh.com", "hmac-sha2-256"),
        ] {
            let sshd = host.serve(&format!("{keyword} {theirs}\nCiphers aes128-ctr"));
            assert_refused(call(&sshd.with_key()).await, Reason::HostUnreachable, &[keyword, theirs, ours]);
        }
        let sshd = host.serve("HostKeyAlgorithms sk-ssh-ed25519@openssh.com");
        let phrases = ["HostKeyAlgorithms", "sshd offers none", "rsa-sha2-512"];
        assert_refused(call(&sshd.with_key()).await, Reason::HostUnreachable, &phrases);
    }
}

#[tokio::test]
async fn a_pinned_key_of_any_type_is_the_one_asked_for() {
    for host in hosts() {
        // A certificate for another key must not displace the pinned one.
        host.keygen(&["-s", "user", "-h", "-I", "host", "ecdsa-384.pub"]);
        let sshd = host.serve("HostCertificate HOME/ecdsa-384-cert.pub");
        let mut target = sshd.with_key();
        assert_eq!(SshConnection::open(&target, None).await.unwrap().host_key, host.host_key("ed25519-256"));
        for name in ["ed25519-256", "ecdsa-256", "ecdsa-384", "ecdsa-521", "rsa-2048"] {
            target.host_keys = vec![host.host_key(name)];
            assert_eq!(SshConnection::open(&target, None).await.unwrap().host_key, host.host_key(name));
        }
        target.host_keys = vec![host.host_key("user")];
        let shown = host.host_key("ed25519-256").fingerprint();
        assert_refused(call(&target).await, Reason::HostKeyChanged, &[&shown, "sent. If you expect"]);
    }
}

#[tokio::test]
async fn a_pinned_type_that_is_no_longer_offered_is_named() {
    for host in hosts() {
        let sshd = host.serve("HostKeyAlgorithms ecdsa-sha2-nistp384");
        let mut target = sshd.with_key();
        target.host_keys = vec![host.host_key("ed25519-256")];
        let phrases = ["ecdsa-sha2-nistp384 key", "no longer offers ssh-ed25519"];
        assert_refused(call(&target).await, Reason::HostKeyChanged, &phrases);
        target.host_keys.push(host.host_key("ecdsa-384"));
        assert_eq!(call(&target).await, Ok(()));
    }
}

#[tokio::test]
async fn of_a_host_that_shows_only_a_certificate_the_key_inside_is_pinned() {
    for host in hosts() {
        for (name, algorithm) in [("ed25519-256", "ssh-ed25519"), ("rsa-2048", "rsa-sha2-512")] {
            host.keygen(&["-s", "user", "-h", "-I", "host", &format!("{name}.pub")]);
            let sshd = host.serve(&format!(
                "HostCertificate HOME/{name}-cert.pub\nHostKeyAlgorithms {algorithm}-cert-v01@openssh.com"
            ));
            let mut target = sshd.with_key();
            assert_eq!(SshConnection::open(&target, None).await.unwrap().host_key, host.host_key(name));
            target.host_keys = vec![host.host_key(name)];
            assert_eq!(call(&target).await, Ok(()));
            // The key that signed the certificate vouches for nothing.
            target.host_keys = vec![host.host_key("user")];
            assert_refused(call(&target).await, Reason::HostKeyChanged, &[]);
        }
    }
}
