//! A fake git host on loopback. It serves the parts of GitHub's and GitLab's APIs that the CI jobs call, for one pull
//! request.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub const TOKEN: &str = "a-forge-token";
pub const BOT: &str = "github-actions[bot]";
/// The page size. It is small, so that a search for a comment must paginate.
const PAGE_SIZE: usize = 2;
const MAX_COMMENT_LENGTH: usize = 65_536;

/// The fake git host.
pub struct Forge {
    pub url: String,
    pull: Arc<Mutex<Pull>>,
}

/// The state of the pull request and of its CI runs.
#[derive(Default)]
pub struct Pull {
    pub head: String,
    pub merged_as: Option<String>,
    /// The author and body of each comment. A comment's ID is its index.
    pub comments: Vec<(String, String)>,
    /// Whether the pull request is from a fork, in which case the token cannot write.
    pub is_from_a_fork: bool,
    /// The commit of each workflow run, by run ID.
    pub runs: HashMap<String, String>,
    /// GitLab's plan artifacts, by job ID.
    pub artifacts: HashMap<String, String>,
}

impl Forge {
    pub fn start() -> Forge {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let forge = Forge { url: format!("http://{}", listener.local_addr().unwrap()), pull: Arc::default() };
        let (url, pull) = (forge.url.clone(), forge.pull.clone());
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(stream, &url, &pull)));
        forge
    }

    pub fn pull(&self) -> MutexGuard<'_, Pull> {
        self.pull.lock().unwrap()
    }

    pub fn own_comments(&self) -> Vec<String> {
        self.pull().comments.iter().filter(|(author, _)| author == BOT).map(|(_, body)| body.clone()).collect()
    }
}

fn serve(mut stream: TcpStream, url: &str, pull: &Mutex<Pull>) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let sent: Value = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    let request = Vec::from_iter(head.first().map_or("", String::as_str).split([' ', '?']));
    let page = request.get(2).and_then(|query| query.split('&').find_map(|it| it.strip_prefix("page=")?.parse().ok()));
    let (page, mut pull) = (page.unwrap_or(1), pull.lock().unwrap());
    let (status, body) = match head.iter().any(|line| line.ends_with(TOKEN)) {
        true => respond(&mut pull, request[0], request[1], page, sent["body"].as_str().unwrap_or_default()),
        false => (401, "{}".into()),
    };
    write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Type: application/json\r\n")?;
    if request[0] == "GET" && request[1].ends_with("/comments") && pull.comments.len() > page * PAGE_SIZE {
        write!(stream, "Link: <{url}{}?page={}>; rel=\"next\"\r\n", request[1], page + 1)?;
    }
    write!(stream, "Content-Length: {}\r\n\r\n{body}", body.len())
}

fn respond(pull: &mut Pull, method: &str, path: &str, page: usize, text: &str) -> (u16, String) {
    let path = path.trim_start_matches("/repos/team/platform").trim_start_matches("/projects/1");
    let found = match (method, &Vec::from_iter(path.split('/').skip(1))[..]) {
        ("GET", ["user"]) => json!({"id": 1}),
        ("GET", ["actions", "runs", run]) if pull.runs.contains_key(*run) => json!({"head_sha": pull.runs[*run]}),
        ("GET", ["pulls", "7"]) => json!({"head": {"sha": pull.head}}),
        ("GET", ["commits", commit, "pulls"] | ["repository", "commits", commit, "merge_requests"]) => {
            let merged = json!({
                "number": 7, "merged_at": "2026-01-01T00:00:00Z", "merge_commit_sha": commit, "head": {"sha": pull.head},
                "iid": 7, "state": "merged", "sha": pull.head,
            });
            json!(Vec::from_iter((pull.merged_as.as_deref() == Some(commit)).then_some(merged)))
        }
        ("GET", ["issues", "7", "comments"] | ["merge_requests", "7", "notes"]) => {
            let comment = |(id, (author, body)): (usize, &(String, String))| json!({"id": id, "body": body, "user": {"login": author}, "author": {"id": u8::from(author == BOT)}});
            pull.comments.iter().enumerate().skip((page - 1) * PAGE_SIZE).take(PAGE_SIZE).map(comment).collect()
        }
        ("GET", ["jobs", job, "artifacts", "egs.plan"]) if pull.artifacts.contains_key(*job) => {
            return (200, pull.artifacts[*job].clone());
        }
        ("GET", _) => return (404, "{}".into()),
        _ if pull.is_from_a_fork => return (403, "{}".into()),
        _ if text.is_empty() || text.chars().count() > MAX_COMMENT_LENGTH => return (422, "{}".into()),
        ("POST", ["issues", "7", "comments"] | ["merge_requests", "7", "notes"]) => {
            pull.comments.push((BOT.into(), text.into()));
            json!({})
        }
        ("PATCH", ["issues", "comments", id]) | ("PUT", ["merge_requests", "7", "notes", id]) => {
            pull.comments[id.parse::<usize>().unwrap()].1 = text.into();
            json!({})
        }
        _ => return (404, "{}".into()),
    };
    (200, found.to_string())
}
