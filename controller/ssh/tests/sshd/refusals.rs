//! Each way in which sshd refuses a login, SFTP or a command.

use crate::server::{PASSWORD, assert_refused, call, call_with, hosts};
use std::io::Read;
use std::net::TcpStream;
use winpool_model::Reason::{AuthenticationFailed, HostCommandFailed, HostUnreachable, JumpHostFailed};
use winpool_ssh::SshConnection;

#[tokio::test]
async fn each_refusal_of_a_key_has_its_own_remedy() {
    for host in hosts() {
        for (lines, phrases) in [
            ("AuthorizedKeysFile none", &["refused the key", "administrators_authorized_keys"][..]),
            ("AllowUsers other", &["AllowUsers", "OpenSSH/Operational"]),
            ("DenyUsers Administrator", &["DenyUsers"]),
            ("AllowGroups others", &["AllowGroups"]),
            ("DenyGroups Administrators", &["DenyGroups"]),
            ("PubkeyAcceptedAlgorithms rsa-sha2-512", &["PubkeyAcceptedAlgorithms", "has ssh-ed25519"]),
            ("MaxAuthTries 1\nAuthorizedKeysFile none", &["refused the key", "MaxAuthTries"]),
            ("PubkeyAuthentication no", &["takes no key", "offers password", "PubkeyAuthentication yes"]),
            ("PubkeyAuthentication no\nPasswordAuthentication no", &["takes no key", "offers no method"]),
            ("AuthenticationMethods password,publickey", &["takes no key", "AuthenticationMethods"]),
            ("AuthenticationMethods publickey,password", &["second step", ": password.", "AuthenticationMethods"]),
            ("AuthenticationMethods publickey,publickey", &["second step", ": publickey."]),
        ] {
            let sshd = host.serve(lines);
            assert_refused(call(&sshd.with_key()).await, AuthenticationFailed, phrases);
        }
    }
}

#[tokio::test]
async fn only_a_password_that_was_judged_counts_as_refused() {
    for host in hosts() {
        for (lines, password, is_refused, phrase) in [
            ("", "wrong", true, "refused the password"),
            ("MaxAuthTries 1", "wrong", true, "MaxAuthTries"),
            ("DenyUsers Administrator", PASSWORD, true, "DenyUsers"),
            ("PasswordAuthentication no", PASSWORD, false, "PasswordAuthentication yes"),
            ("PasswordAuthentication no\nKbdInteractiveAuthentication yes", PASSWORD, false, "takes no password"),
            ("AuthenticationMethods publickey,password", PASSWORD, false, "offers publickey"),
            ("AuthenticationMethods password,publickey", PASSWORD, false, "second step"),
        ] {
            let sshd = host.serve(lines);
            let failure = SshConnection::attempt(&sshd.with_password(password), None).await.err().unwrap();
            assert_eq!(failure.is_credential_refused, is_refused);
            assert_refused(Err::<(), _>(failure.why), AuthenticationFailed, &[phrase]);
        }
        let sshd = host.serve("PubkeyAuthentication no\nMaxAuthTries 1");
        assert_eq!(call(&sshd.with_password(PASSWORD)).await, Ok(()));
    }
}

#[tokio::test]
async fn each_refusal_of_sftp_or_a_command_has_its_own_remedy() {
    for host in hosts() {
        for (lines, phrases) in [
            ("#Subsystem sftp sftp-server.exe", &["no SFTP subsystem", "Subsystem sftp sftp-server.exe"][..]),
            ("Subsystem sftp HOME/absent.exe", &["does not start", "Subsystem sftp"]),
            ("Subsystem sftp /bin/true", &["does not start", "Subsystem sftp"]),
            ("Subsystem sftp SFTP -R", &["may not write", "-R"]),
            ("ForceCommand echo Loading profile; exec SFTP", &["prints \"Loading profile\"", "PowerShell profile"]),
            ("ForceCommand echo; exec SFTP", &["prints an empty line", "PowerShell profile"]),
            ("ForceCommand echo Ask the help desk", &["prints \"Ask the help desk\"", "ForceCommand"]),
            ("ForceCommand exit 1", &["ForceCommand"]),
            ("MaxSessions 0", &["MaxSessions"]),
            ("ForceCommand internal-sftp", &["SFTP only", "ForceCommand internal-sftp"]),
        ] {
            let sshd = host.serve(lines);
            assert_refused(call(&sshd.with_key()).await, HostCommandFailed, phrases);
        }
    }
}

#[tokio::test]
async fn one_session_at_a_time_and_a_profile_that_prints_to_stderr_are_no_obstacle() {
    for host in hosts() {
        for lines in ["MaxSessions 1", "Subsystem sftp internal-sftp", "Subsystem sftp echo Loading >&2; exec SFTP"] {
            let sshd = host.serve(lines);
            assert_eq!(call(&sshd.with_key()).await, Ok(()));
        }
    }
}

#[tokio::test]
async fn a_server_that_hangs_up_is_told_from_one_that_is_off() {
    for host in hosts() {
        let sshd = host.serve("ChrootDirectory HOME/absent");
        // By its version and the user, sshd ends either the connection or each session.
        let refusal = call(&sshd.with_key()).await.unwrap_err();
        assert!(refusal.message.contains("ChrootDirectory"), "{refusal}");

        host.write("banner", b"Nur f\xfcr Befugte.\r\n");
        let sshd = host.serve("Banner HOME/banner");
        assert_refused(call(&sshd.with_key()).await, HostUnreachable, &["Banner", "as UTF-8"]);

        let sshd = host.serve("MaxStartups 1");
        let mut other_client = TcpStream::connect(sshd.address).unwrap();
        other_client.read_exact(&mut [0; 4]).unwrap();
        assert_refused(call(&sshd.with_key()).await, HostUnreachable, &["turned the connection away", "MaxStartups"]);

        let off = host.serve("").with_key();
        assert_refused(call(&off).await, HostUnreachable, &["Connection refused", "the host is on"]);
    }
}

#[tokio::test]
async fn a_jump_host_that_may_not_forward_is_told_from_one_that_cannot_connect() {
    for host in hosts() {
        let behind = host.serve("");
        for lines in ["AllowTcpForwarding no", "DisableForwarding yes", "PermitOpen none"] {
            let jump = host.serve(lines);
            let connection = SshConnection::open(&jump.with_key(), None).await.unwrap();
            let keyword = lines.split_once(' ').unwrap().0;
            assert_refused(
                SshConnection::open(&behind.with_key(), Some(&connection)).await,
                JumpHostFailed,
                &[keyword],
            );
        }
        let jump = host.serve("MaxSessions 0");
        let connection = SshConnection::open(&jump.with_key(), None).await.unwrap();
        assert_eq!(call_with(&behind.with_key(), Some(&connection), b"content").await, Ok(()));
        let off = host.serve("").with_key();
        assert_refused(
            SshConnection::open(&off, Some(&connection)).await,
            HostUnreachable,
            &["the jump host could not connect"],
        );
    }
}
