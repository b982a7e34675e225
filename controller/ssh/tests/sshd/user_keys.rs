//! Keys that the real programs write, saved the ways that people save them.

use crate::server::{Host, call, hosts, output, required_path, target, tools};
use std::path::Path;
use std::process::Command;
use winpool_ssh::{Credential, HostKey, UserKey};

const KINDS: [(&str, &str); 6] =
    [("ed25519", "256"), ("ecdsa", "256"), ("ecdsa", "384"), ("ecdsa", "521"), ("rsa", "1024"), ("rsa", "3072")];

fn as_typed(text: &str) -> [String; 7] {
    [
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        format!("\n{text}\n\n"),
        text.replace('\n', "\r\r\n\n"),
        text.lines().map(|line| format!("\u{a0}\t{line} \n")).collect(),
    ]
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.replace('\n', "\r\n").encode_utf16().flat_map(order).collect()
}

/// Asserts that the private key, however it is saved, is read as the key with this public line.
#[track_caller]
fn assert_reads(text: &str, public: &str) {
    let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|order| utf16(&format!("\u{feff}{text}"), order));
    for (way, bytes) in as_typed(text).map(String::into_bytes).into_iter().chain(wide).enumerate() {
        let read = UserKey::parse(&bytes).map(|key| key.public_line());
        assert_eq!(read, Ok(public.split_whitespace().take(2).collect::<Vec<_>>().join(" ")), "way {way} of {text}");
    }
}

#[track_caller]
fn assert_unusable(bytes: impl AsRef<[u8]>, cause: &str) {
    let error = UserKey::parse(bytes.as_ref()).err().unwrap();
    assert!(error.contains(cause), "{error} should name {cause}");
}

async fn assert_logs_in(host: &Host, private: &str, public: &str, lines: &str) {
    host.write("authorized_keys", public);
    let sshd = host.serve(lines);
    let key = UserKey::parse(private.as_bytes()).unwrap();
    assert_eq!(call(&target(sshd.address, Credential::Key(key))).await, Ok(()), "{private}");
}

fn openssl(host: &Host, line: &str) -> String {
    output(host.program("bin/openssl").args(line.split(' ')))
}

fn puttygen(program: &Path, host: &Host, words: &[&str]) -> String {
    output(Command::new(program).current_dir(host.path("")).args(words).args(["-q", "-o", "out"]));
    host.read("out")
}

#[tokio::test]
async fn each_key_of_ssh_keygen_and_openssl_logs_in_however_it_was_saved() {
    let host = Host::new(tools());
    for (kind, bits) in KINDS {
        let name = format!("user-{kind}-{bits}");
        host.keygen(&["-t", kind, "-b", bits, "-N", "", "-f", &name]);
        let public = host.read(&format!("{name}.pub"));
        // Ed25519 has no PEM form of its own.
        for format in ["RFC4716", "PKCS8", "PEM"].into_iter().filter(|format| (kind, *format) != ("ed25519", "PEM")) {
            host.keygen(&["-p", "-N", "", "-m", format, "-f", &name]);
            assert_reads(&host.read(&name), &public);
            assert_logs_in(&host, &host.read(&name), &public, "").await;
        }
    }
    for line in ["genpkey -algorithm ed25519", "ecparam -name prime256v1 -genkey"] {
        openssl(&host, &format!("{line} -out made"));
        let public = host.keygen(&["-y", "-f", "made"]);
        assert_reads(&host.read("made"), &public);
        assert_logs_in(&host, &host.read("made"), &public, "").await;
    }
}

#[tokio::test]
async fn each_key_of_puttygen_logs_in_however_it_was_saved() {
    let program = required_path("WINPOOL_PUTTYGEN");
    let host = Host::new(tools());
    let run = |words: &[&str]| puttygen(&program, &host, words);
    host.write("none", "");
    host.write("secret", "secret");
    for (kind, bits) in KINDS {
        host.keygen(&["-t", kind, "-b", bits, "-N", "", "-f", &format!("user-{kind}-{bits}")]);
        let public = host.read(&format!("user-{kind}-{bits}.pub"));
        for (version, comment) in [("version=2", "Schlüssel: ENCRYPTED"), ("version=3", "")] {
            let private = run(&[&format!("user-{kind}-{bits}"), "--ppk-param", version, "-C", comment]);
            assert_reads(&private, &public);
            assert_logs_in(&host, &private, &public, "").await;
        }
    }

    let private = run(&["user", "-C", "ends in a space "]);
    assert!(UserKey::parse(private.as_bytes()).is_ok());
    assert_unusable(private.replace("a space", "another"), "edited");
    for version in ["version=2", "version=3,passes=1"] {
        assert_unusable(run(&["user", "-P", "--new-passphrase", "secret", "--ppk-param", version]), "passphrase");
    }
    assert_unusable(run(&["user", "-O", "public"]), "is a public key");
    assert_unusable(run(&["rsa-2048", "-O", "private-sshcom"]), "ssh.com");
    for format in ["private", "private-openssh", "private-openssh-new"] {
        let dsa = run(&["-t", "dsa", "-b", "1024", "--new-passphrase", "none", "-O", format]);
        assert_unusable(dsa, "is not an Ed25519, RSA or NIST-curve ECDSA key");
    }
    assert_unusable(run(&["-t", "ed448", "--new-passphrase", "none"]), "is not an Ed25519");
}

#[tokio::test]
async fn an_rsa_key_signs_with_the_hash_that_sshd_accepts() {
    for host in hosts() {
        for algorithm in ["rsa-sha2-512", "rsa-sha2-256"] {
            let lines = format!("PubkeyAcceptedAlgorithms {algorithm}");
            assert_logs_in(&host, &host.read("rsa-2048"), &host.read("rsa-2048.pub"), &lines).await;
        }
    }
}

#[test]
fn an_unusable_private_key_is_told_apart() {
    let host = Host::new(tools());
    let private = host.read("user");
    for format in ["RFC4716", "PEM", "PKCS8"] {
        host.keygen(&["-t", "ecdsa", "-m", format, "-N", "secret", "-f", format]);
        assert_unusable(host.read(format), "passphrase");
        assert_unusable(host.keygen(&["-e", "-m", format, "-f", "rsa-2048.pub"]), "is a public key");
    }
    assert_unusable("", "not a private key");
    host.keygen(&["-s", "rsa-2048", "-I", "user", "user.pub"]);
    assert_unusable(host.read("user-cert.pub"), "is a certificate");
    assert_unusable(host.read("user.pub"), "is a public key");
    assert_unusable(openssl(&host, "genpkey -algorithm ed448"), "is not an Ed25519");
    assert_unusable(openssl(&host, "ecparam -name secp256k1 -genkey"), "NIST-curve");
    assert_unusable(utf16(&private, u16::to_le_bytes), "UTF-16 without a byte order mark");
    assert_unusable(private.replace('\n', " "), "line breaks");
    assert_unusable(private.repeat(200), "64 KiB");
}

#[test]
fn a_host_key_reads_from_a_pub_file_or_a_scan() {
    let host = Host::new(tools());
    let [first, second] = ["ed25519-256.pub", "ecdsa-256.pub"].map(|name| host.read(name));
    let key = HostKey::parse_all(&first).unwrap();
    for text in as_typed(&first).into_iter().chain([format!("[192.0.2.1]:2222 {first}"), key[0].to_string()]) {
        assert_eq!(HostKey::parse_all(&text).unwrap(), key);
    }
    let scan = format!("# 192.0.2.1:22 SSH-2.0-OpenSSH_for_Windows_9.5\n192.0.2.1 {second}192.0.2.1 {first}");
    assert_eq!(HostKey::parse_all(&scan).unwrap()[1], key[0]);
    assert!(HostKey::parse_all(&key[0].fingerprint()).unwrap_err().message.contains("not its fingerprint"));
    assert!(HostKey::parse_all(&format!("@revoked * {first}")).is_err());
}
