//! Escapes control characters in text from a config or a cluster, so that the text can neither control the terminal nor
//! fake a line of egs's own output.

/// Escapes text that must stay on one line.
pub fn line(text: &str) -> String {
    replace(text, &[], |character| character.escape_default().to_string())
}

/// Escapes text that may have several lines. Newlines and tabs are kept.
pub fn lines(text: &str) -> String {
    replace(&text.replace("\r\n", "\n"), &['\n', '\t'], |character| character.escape_default().to_string())
}

/// Escapes one line for HTML, as content or as a quoted attribute.
pub fn html(text: &str) -> String {
    let encode = |character| match character {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(character)),
        other => other.to_string(),
    };
    line(text).chars().map(encode).collect()
}

/// Escapes serialised JSON. JSON allows DEL and the control characters above it to appear unescaped in strings.
pub fn json(text: &str) -> String {
    replace(text, &['\n'], |character| format!("\\u{:04x}", u32::from(character)))
}

/// Replaces control characters with spaces, for a quoted source file in which byte offsets must not change.
pub fn in_place(text: &str) -> String {
    replace(text, &['\r', '\n', '\t'], |character| " ".repeat(character.len_utf8()))
}

fn replace(text: &str, kept: &[char], encode: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders) && !kept.contains(&character) {
            escaped += &encode(character);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_other_text_is_kept() {
        assert_eq!(line("grün\n\u{1b}[2J\u{202e}"), r"grün\n\u{1b}[2J\u{202e}");
        assert_eq!(lines("a\r\n\tb\rc"), "a\n\tb\\rc");
    }

    #[test]
    fn escaped_json_means_the_same() {
        let value = serde_json::json!(["a\u{9b}2J\u{7f}\n"]);
        let escaped = json(&serde_json::to_string_pretty(&value).unwrap());
        assert!(escaped.chars().all(|character| character == '\n' || !character.is_control()));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&escaped).unwrap(), value);
    }
}
