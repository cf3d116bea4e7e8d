//! Writes a translated `egs-installer-config.yaml` as the text of an `egs.yaml`, and moves its secrets into separate
//! files. This implements `egs convert`.

use egs_engine::yaml::{self, Node};
use egs_engine::{Diagnostic, Value};

use crate::convert::secrets::{Secrets, may_hold_secret};
use crate::convert::{Conversion, laid_out};

/// The resource inputs in which any value may be a secret.
const FREE_FORM: [&str; 4] = ["values", "objects", "overlays", "telemetry"];
/// The resource inputs that take a URL, which may contain a token.
const URLS: [&str; 3] = ["url", "repo", "chart"];

/// Converts `translation`, the YAML tree of the `egs.yaml` of `stack`. It warns of each value that looks like a secret,
/// but is in a field that cannot refer to one.
pub fn convert(translation: &Node, stack: &str) -> Conversion {
    let (mut secrets, mut warnings) = (Secrets::new(stack), Vec::new());
    let text = yaml::write(translation, &mut |path, secret: &Value, span| {
        let is_suspect = may_hold_secret(path, secret);
        let is_movable = is_suspect && path.iter().skip(2).any(|key| FREE_FORM.iter().chain(&URLS).any(|it| it == key));
        if !secret.has_secret() && !secret.is_map() && !is_movable {
            let warning = Diagnostic::warning("this seems to hold a secret, and goes into egs.yaml as it is").at(span);
            warnings.extend(is_suspect.then(|| warning.help("take the secret out before you commit that file")));
            return None;
        }
        Some(secrets.in_file(path, secret))
    });
    Conversion { config: laid_out(&text, &secrets.section()), files: secrets.into_files(), warnings }
}
