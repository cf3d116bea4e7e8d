//! A backstop for a password that egs was never told of, in a file, a URL or a command line.

use egs_engine::names_a_secret;

use super::mask::SECRET;

/// One line for each.
pub(crate) fn guarded<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    // The indentation of a password's key, while its value goes on below.
    let mut open: Option<usize> = None;
    let guard = |line: &str| {
        let depth = line.len() - line.trim_start().len();
        if open.is_some_and(|open| depth > open || line.trim().is_empty()) {
            return format!("{}{SECRET}", &line[..depth]);
        }
        let start = password_start(line);
        open = start.filter(|start| matches!(line[*start..].trim_end(), "|" | "|-" | "|+" | ">" | ">-")).map(|_| depth);
        match start.filter(|_| open.is_none()) {
            Some(start) => without_logins(&line[..start]) + SECRET,
            None => without_logins(line),
        }
    };
    lines.map(guard).collect()
}

/// As in `password: x`, `"token": "x"`, `a=b password=x` and `--password x`. The rest of the line may be part of it.
fn password_start(line: &str) -> Option<usize> {
    line.match_indices([':', '=', ' ']).find_map(|(at, separator)| {
        let before = line[..at].trim_end_matches(['"', '\'', ' ']);
        let key = before.rsplit(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).next()?;
        let value = line[at + 1..].trim_start();
        let bare = value.trim_end_matches(',').trim_matches(['"', '\'']);
        let is_harmless = matches!(bare, "" | "true" | "false" | "null" | "{" | "[" | "{}" | "[]")
            || ["${", "$(", "{{", SECRET, "(generated)", "(known after apply)"]
                .iter()
                .any(|start| bare.starts_with(start));
        let is_assigned = separator != " " || (key.starts_with("--") && !value.starts_with('-'));
        (is_assigned && !is_harmless && names_a_secret(key)).then(|| line.len() - value.len())
    })
}

fn without_logins(line: &str) -> String {
    let hidden = |rest: &str| {
        let authority = rest.split(['/', ' ']).next()?;
        let (login, _) = authority.rsplit_once('@')?;
        let (user, password) = login.split_once(':')?;
        (!password.starts_with("$(") && !password.starts_with("${"))
            .then(|| format!("{user}:{SECRET}{}", &rest[login.len()..]))
    };
    let mut pieces = line.split("://");
    let first = pieces.next().map(str::to_owned);
    let rest = pieces.map(|rest| hidden(rest).unwrap_or_else(|| rest.to_owned()));
    first.into_iter().chain(rest).collect::<Vec<_>>().join("://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_go_and_the_rest_stays() {
        for (text, expected) in [
            ("host=db password=x", "host=db password=(secret)"),
            (r#"{"user":"u","password":"x"}"#, r#"{"user":"u","password":(secret)"#),
            ("password = $x", "password = (secret)"),
            ("run --set=db.password=x", "run --set=db.password=(secret)"),
            ("run --token x", "run --token (secret)"),
            ("a: db://u:x@h/p http://h:80/a@b", "a: db://u:(secret)@h/p http://h:80/a@b"),
            ("password: |\n  x\nuser: u", "password: |\n  (secret)\nuser: u"),
        ] {
            assert_eq!(guarded(text.lines()).join("\n"), expected);
        }
        for text in
            ["the token is here", "mountToken: false", "password: ${FROM_ENV}", "secret:\n  name: a", "db://u:$(P)@h"]
        {
            assert_eq!(guarded(text.lines()).join("\n"), text);
        }
    }
}
