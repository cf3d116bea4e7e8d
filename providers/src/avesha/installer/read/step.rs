//! Reads the keys that releases, manifests and commands share in an `egs-installer-config.yaml`: the cluster, whether
//! to skip the entry, and whether to verify its pods. A *step* is one such entry.

use super::Globals;
use super::fields::Fields;
use crate::avesha::installer::clusters::{Access, ClusterId, Clusters};
use crate::avesha::installer::model::{Spanned, Step, Text, Verify};

/// The `verify_install` keys of one block. Missing keys are inherited.
#[derive(Clone, Default)]
pub(super) struct Verification {
    pub enabled: Option<Spanned<bool>>,
    pub seconds: Option<u64>,
    pub only_warn: Option<bool>,
}

impl Verification {
    pub fn read(fields: &Fields) -> Verification {
        Verification {
            enabled: fields.spanned_flag("verify_install"),
            seconds: fields.count("verify_install_timeout"),
            only_warn: fields.flag("skip_on_verify_fail"),
        }
    }

    fn or(self, inherited: Verification) -> Option<Verify> {
        let enabled = self.enabled.or(inherited.enabled).filter(|enabled| enabled.value)?;
        Some(Verify {
            span: enabled.span,
            seconds: self.seconds.or(inherited.seconds).unwrap_or(600),
            only_warn: self.only_warn.or(inherited.only_warn).unwrap_or(false),
        })
    }
}

/// The settings that a step has when its block omits them.
pub(super) struct StepDefaults {
    /// The top-level `enable_*` switch for this kind of step.
    pub enabled: bool,
    pub namespace: Text,
    pub verification: Verification,
    /// Whether the global context applies even with the step's own kubeconfig, as it does for the controller and the
    /// UI.
    pub inherits_context: bool,
}

pub(super) fn step(fields: &Fields, globals: &Globals, defaults: StepDefaults) -> Step {
    let skip = fields.flag("skip_installation").unwrap_or(false) || !defaults.enabled;
    fields.no_effect("enable_troubleshoot", super::TROUBLESHOOT);
    Step {
        span: fields.span.clone(),
        cluster: cluster(fields, globals, defaults.inherits_context, skip),
        skip,
        namespace: defaults.namespace,
        verify: Verification::read(fields).or(defaults.verification),
    }
}

fn cluster(fields: &Fields, globals: &Globals, inherits_context: bool, skip: bool) -> ClusterId {
    let mut clusters = globals.clusters.borrow_mut();
    let global = clusters.access(Clusters::GLOBAL).clone();
    let (kubeconfig, context) = (fields.text("kubeconfig"), fields.text("kubecontext"));
    let use_global = fields.flag("use_global_kubeconfig");
    if context.is_some() || inherits_context {
        let kubeconfig = kubeconfig.map(|path| globals.beside_config_or_under_base(path));
        let access = Access { kubeconfig: kubeconfig.or(global.kubeconfig), context: context.or(global.context) };
        return clusters.find_or_add(access);
    }
    match (use_global, kubeconfig) {
        (None | Some(true), None) => {}
        _ if skip => {}
        (Some(true), Some(path)) => fields.diagnostics.warn(
            &path.span,
            "this `kubeconfig` has no effect without a `kubecontext`, so the global cluster is used",
            "add `kubecontext:`, or remove `kubeconfig`",
        ),
        _ => fields.diagnostics.error(
            &fields.span,
            "this entry names no cluster",
            "add `kubecontext:`, or set `use_global_kubeconfig: true`",
        ),
    }
    Clusters::GLOBAL
}
