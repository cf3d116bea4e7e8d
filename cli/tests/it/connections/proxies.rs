//! Compares egs with kubectl on proxy settings. The API server's name does not resolve, so only a proxy can reach it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use serde_json::json;

use super::{FrontEnd, token};
use crate::support::Project;

/// Starts a proxy on loopback that speaks HTTP and SOCKS5, and leads every connection to `target`. Returns its address.
/// If `login` is set, an HTTP client must send that `Proxy-Authorization`.
pub fn tunnel(target: String, login: Option<&'static str>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let target = target.clone();
            thread::spawn(move || relay(&client, &target, login));
        }
    });
    address
}

fn relay(mut client: &TcpStream, target: &str, login: Option<&str>) -> io::Result<()> {
    let mut request = BufReader::new(client);
    match request.fill_buf()?.first() {
        Some(b'C') => {
            let head = Vec::from_iter((&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
            if login.is_some_and(|login| !head.iter().any(|line| line.ends_with(login))) {
                return client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        }
        // A SOCKS client sends a greeting and then a destination, each in one packet.
        Some(5) => {
            for reply in [&[5, 0][..], &[5, 0, 0, 1, 127, 0, 0, 1, 0, 1]] {
                request.read(&mut [0; 300]).and_then(|_| client.write_all(reply))?;
            }
        }
        _ => return Ok(()),
    }
    let server = TcpStream::connect(target)?;
    thread::scope(|scope| {
        scope.spawn(|| (io::copy(&mut request, &mut &server), server.shutdown(Shutdown::Both)));
        io::copy(&mut &server, &mut client).and(client.shutdown(Shutdown::Both))
    })
}

#[test]
fn each_form_of_the_proxy_variables_takes_the_same_route() {
    let front = FrontEnd::start(true);
    let [open, guarded] = [None, Some("Basic dTpwQHM=")].map(|login| tunnel(front.server.address.clone(), login));
    let behind = front.kubeconfig(json!({"server": "https://api.corp.invalid"}), token());
    for variables in [
        [("HTTPS_PROXY", &*open), ("NO_PROXY", "localhost,")],
        [("https_proxy", &format!("http://{open}/")), ("no_proxy", " ,10.0.0.0/99, orp.invalid,corp.invalid:80")],
        [("HTTPS_PROXY", &format!("http://u:p%40s@{guarded}")), ("NO_PROXY", "")],
        [("HTTPS_PROXY", &format!("socks5://{open}")), ("HTTP_PROXY", &guarded)],
    ] {
        let login = front.assert_both_connect(&behind, &variables);
        assert_eq!(login.handshake.server_name.unwrap(), "api.corp.invalid");
    }
    front
        .assert_both_fail(&behind, &[("HTTPS_PROXY", &format!("http://u:wrong@{guarded}"))])
        .assert_never_shows("wrong");

    // The guarded proxy refuses these clients, so they connect only if they do not use it.
    let refusing = [("HTTPS_PROXY", &*guarded), ("NO_PROXY", "example.com,")];
    front.assert_both_connect(front.kubeconfig(json!({}), token()), &refusing);
    let own = json!({"server": "https://api.corp.invalid", "proxy-url": format!("http://{open}")});
    front.assert_both_connect(front.kubeconfig(own, token()), &[refusing[0], ("NO_PROXY", "*")]);
}

#[test]
fn the_sandbox_starts_whatever_the_proxy_variables_are() {
    let mut project = Project::with_own_sandbox();
    project.set_env("HTTPS_PROXY", tunnel(String::new(), Some("nobody")));
    project.set_env("NO_PROXY", "localhost,");
    project.write("egs.yaml", "version: 1\nname: a\nclusters: {hub: {}}\nresources: {a: {type: namespace}}");
    assert_eq!(project.plan().actions(), ["create a"]);
}
