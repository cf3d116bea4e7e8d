//! Quick keys for previews. Drawing the RSA keys of a chart's certificates can take most of a render's time, and a plan
//! shows none of them. What is installed is the chart as it was written.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Only an assignment that has a line to itself and no pipe, where the end of the arguments is beyond doubt.
static DRAWING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?m)^([ \t]*\{\{-? *\$\w+ *:?= *gen(?:CA|SignedCert|SelfSignedCert))( [^|{}\r\n]*?)( -| *)\}\}";
    Regex::new(pattern).ok()
});

pub(super) fn with_quick_keys(template: &str) -> Cow<'_, str> {
    // Between backquotes, such a line may be text that is printed as it is.
    match DRAWING.as_ref().filter(|_| template.contains(" gen") && !template.contains('`')) {
        Some(drawing) => drawing.replace_all(template, r#"${1}WithKey${2} (genPrivateKey "ecdsa")${3}}}"#),
        None => template.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_assignment_gets_a_key() {
        let written = "a: 1\n{{- $ca := genCA \"ca\" 365 -}}\n  {{ $c = genSignedCert $cn nil (list $a) 9 $ca}}\n";
        let quick = "a: 1\n{{- $ca := genCAWithKey \"ca\" 365 (genPrivateKey \"ecdsa\") -}}\n  \
                     {{ $c = genSignedCertWithKey $cn nil (list $a) 9 $ca (genPrivateKey \"ecdsa\")}}\n";
        assert_eq!(with_quick_keys(written), quick);
    }

    #[test]
    fn anything_less_plain_stays() {
        let others = [
            "{{ $ca := 365 | genCA \"ca\" }}",
            "{{ $ca := genCA \"ca\" 365 | toYaml }}",
            "{{ $ca := genCAWithKey \"ca\" 365 $key }}",
            "text: {{ \"{{ $ca := genCA 1 2 }}\" }}",
            "{{ `\n{{ $ca := genCA \"ca\" 365 }}\n` }}",
        ];
        others.into_iter().for_each(|template| assert_eq!(with_quick_keys(template), template));
    }
}
