//! Compares egs with kubectl on the forms that kubeconfigs and certificates take.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{KeyPair, PublicKeyData, SigningKey};
use serde_json::json;

use super::{FrontEnd, PREFIX, token};

#[test]
fn each_form_of_a_kubeconfig_gives_the_same_login() {
    let front = FrontEnd::start(true);
    let (address, ca) = (&front.server.address, BASE64_STANDARD.encode(&front.ca));
    let wrapped = Vec::from_iter(ca.as_bytes().chunks(76).map(String::from_utf8_lossy)).join("\n") + "\n";
    front.project.write("token", "from-a-file\n");
    front.project.write("ca.crt", &format!("Bag Attributes\r\n{}", front.ca.replace('\n', "\r\n")));
    let unset = json!({"certificate-authority": "", "proxy-url": "", "tls-server-name": ""});
    let impersonation =
        json!({"token": "t", "as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["z"]}});
    for (cluster, user) in [
        (json!({}), token()),
        (
            unset,
            json!({"token": "t", "tokenFile": "", "client-certificate": "", "client-key-data": "", "username": ""}),
        ),
        (json!({"certificate-authority-data": wrapped}), token()),
        (json!({"certificate-authority-data": "", "certificate-authority": "ca.crt"}), token()),
        (json!({"certificate-authority-data": "", "insecure-skip-tls-verify": true}), token()),
        (json!({"certificate-authority-data": BASE64_STANDARD.encode(&front.certificate)}), token()),
        (json!({"tls-server-name": "api.corp.invalid", "disable-compression": true}), token()),
        (json!({"server": format!("https://{address}{PREFIX}/")}), token()),
        (json!({}), json!({"tokenFile": "token"})),
        (json!({}), json!({"token": "older", "tokenFile": "token"})),
        (json!({}), json!({"username": "ann", "password": "p:w"})),
        (json!({}), impersonation),
    ] {
        assert!(!front.assert_both_connect(front.kubeconfig(cluster, user), &[]).headers.is_empty());
    }

    let mut kubeconfig = front.kubeconfig(json!({}), token());
    kubeconfig["contexts"].as_array_mut().unwrap().push(json!({"name": "unused", "context": {"namespace": "a"}}));
    kubeconfig["users"].as_array_mut().unwrap().push(json!({"name": "unused", "user": {"client-key": "absent"}}));
    let text = serde_yaml::to_string(&kubeconfig).unwrap();
    let repeated = text.replace("    token: the-token", "    token: first\n    token: the-token");
    for text in [format!("\u{feff}---\n{}", text.replace('\n', "\r\n")), format!("{repeated}kind: Config\n")] {
        assert_eq!(front.assert_both_connect(text, &[]).headers, ["authorization: Bearer the-token"]);
    }
}

#[test]
fn a_server_without_a_scheme_is_plain_http_and_gets_no_credential() {
    let front = FrontEnd::start(false);
    let cluster = json!({"server": front.server.address, "certificate-authority-data": ""});
    assert!(front.assert_both_connect(front.kubeconfig(cluster, token()), &[]).headers.is_empty());
}

#[test]
fn what_kubectl_refuses_is_refused_with_its_cause_and_without_the_token() {
    let front = FrontEnd::start(true);
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap().cert.pem();
    let own = BASE64_STANDARD.encode(&front.certificate);
    for (cluster, expected) in [
        (json!({"certificate-authority-data": BASE64_STANDARD.encode(stranger)}), "must fit `certificate-authority`"),
        (json!({"certificate-authority-data": own, "tls-server-name": "other.invalid"}), "not valid for name"),
        (json!({"certificate-authority-data": "%"}), "`certificate-authority-data` is not base64"),
        (
            json!({"certificate-authority-data": "", "certificate-authority": "absent"}),
            "cannot read its `certificate-authority`",
        ),
        (json!({"proxy-url": "ftp://127.0.0.1"}), "`proxy-url` is not the URL of a proxy"),
    ] {
        front
            .assert_both_fail(front.kubeconfig(cluster, token()), &[])
            .assert_stderr(expected)
            .assert_never_shows("the-token");
    }
    let broken = front.assert_both_fail("users:\n- user: {token: 'the-token}\n", &[]);
    broken.assert_stderr("is not valid YAML").assert_never_shows("the-token");
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, length @ ..128] => vec![tag, length],
        [0, length] => vec![tag, 0x81, length],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [head, content].concat()
}

/// Returns a self-signed X.509 certificate of version 1, which has neither a version field nor extensions.
fn version_1_certificate(key: &KeyPair) -> Vec<u8> {
    let ecdsa_with_sha256 = der(0x30, &[&der(6, &[&[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2]])]);
    let name = der(0x30, &[]);
    let validity = der(0x30, &[&der(0x17, &[b"200101000000Z"]), &der(0x17, &[b"490101000000Z"])]);
    let signed =
        der(0x30, &[&der(2, &[&[1]]), &ecdsa_with_sha256, &name, &validity, &name, &key.subject_public_key_info()]);
    der(0x30, &[&signed, &ecdsa_with_sha256, &der(3, &[&[0], &key.sign(&signed).unwrap()])])
}

#[test]
fn a_client_certificate_of_version_1_is_presented() {
    let (front, key) = (FrontEnd::start(true), KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap());
    let certificate = version_1_certificate(&key);
    let pem =
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(&certificate));
    front.project.write("client.key", &key.serialize_pem());
    let user = json!({"client-certificate-data": BASE64_STANDARD.encode(pem), "client-key": "client.key"});
    let login = front.assert_both_connect(front.kubeconfig(json!({}), user), &[]);
    assert_eq!(login.handshake.client_certificate, Some(certificate));
}
