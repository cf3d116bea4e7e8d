//! Reads the image registry credentials in an `egs-installer-config.yaml`. A release inherits each missing field from
//! `global_image_pull_secret`.

use egs_engine::Value;

use super::fields::Fields;
use super::release::Role;
use crate::avesha::installer::diagnostics::Diagnostics;
use crate::avesha::installer::model::{RegistryLogin, Spanned, Text};
use crate::avesha::installer::values;

/// The credentials from one block, in which any field may be missing.
#[derive(Default)]
pub(super) struct PartialLogin {
    registry: Option<Text>,
    username: Option<Text>,
    password: Option<Text>,
    email: Option<Text>,
}

impl PartialLogin {
    pub fn read(fields: &Fields) -> PartialLogin {
        let older_spelling = fields.text("repository");
        PartialLogin {
            registry: fields.text("registry").or(older_spelling),
            username: fields.text("username"),
            password: fields.text("password"),
            email: fields.text("email"),
        }
    }

    /// Returns the credentials that one release sets itself. `inline` holds its `inline_values`.
    pub fn of_release(fields: &Fields, inline: &Spanned<Value>, role: Role) -> PartialLogin {
        const KEY: &str = "imagePullSecrets";
        let block = fields.block(KEY, PartialLogin::read).unwrap_or_default();
        let takes_email = matches!(role, Role::Controller | Role::Ui);
        let has_login = block.registry.is_some() || block.username.is_some() || block.password.is_some();
        if has_login || (block.email.is_some() && !takes_email) {
            fields.no_effect(KEY, "as in the scripts, logins come from `global_image_pull_secret` or `inline_values`");
        }
        if role == Role::Worker {
            return PartialLogin::default();
        }
        let inline = |key| values::text_at(&inline.value, &[KEY, key]).map(|text| Text::new(text, &inline.span));
        PartialLogin {
            registry: inline(if role == Role::App { "repository" } else { "registry" }),
            username: inline("username"),
            password: inline("password"),
            email: block.email.filter(|_| takes_email),
        }
    }

    pub fn or(self, global: &PartialLogin) -> PartialLogin {
        PartialLogin {
            registry: self.registry.or(global.registry.clone()),
            username: self.username.or(global.username.clone()),
            password: self.password.or(global.password.clone()),
            email: self.email.or(global.email.clone()),
        }
    }

    /// Returns the credentials if they are complete, and reports those that are only partly filled in.
    pub fn complete(self, diagnostics: &Diagnostics) -> Option<RegistryLogin> {
        match (self.registry, self.username, self.password) {
            (Some(registry), Some(username), Some(password)) => {
                return Some(RegistryLogin { registry, username, password, email: self.email });
            }
            (None, Some(username), Some(_)) => diagnostics.error(
                &username.span,
                "these credentials name no registry",
                "add `registry:` to `global_image_pull_secret`",
            ),
            (_, Some(half), None) | (_, None, Some(half)) => diagnostics.warn(
                &half.span,
                "no pull secret is made without both a username and a password",
                "fill in both, or neither",
            ),
            (_, None, None) => {}
        }
        None
    }
}
