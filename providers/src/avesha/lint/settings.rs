//! Finds EGS settings that are incomplete or refer to nothing: KubeTally's database, and the Prometheus job for GPU
//! metrics from the DCGM exporter. KubeTally is EGS's cost reporting.

use std::collections::BTreeSet;

use egs_engine::{Diagnostic, Value, suggestion};

use super::{LintedResource, Stack, walk};

const POSTGRES: [&str; 5] = ["postgresAddr", "postgresPort", "postgresUser", "postgresPassword", "postgresDB"];
/// Where the DCGM scrape job is named: the module, the path of its `env` list, and the variable.
const DCGM_JOBS: [(&str, &str, &str); 2] =
    [("worker", "operator.env", "DCGM_EXPORTER_JOB_NAME"), ("ui", "kubeslice.apigw.env", "DCGM_METRIC_JOB_VALUE")];
/// The job name that Avesha's charts use if the variable is not set.
const DEFAULT_DCGM_JOB: &str = "gpu-metrics";
/// The job name that the GPU Operator's own ServiceMonitor produces.
const MONITORED_DCGM_JOB: &str = "nvidia-dcgm-exporter";

pub(super) fn review(stack: &Stack<'_>) -> Vec<Diagnostic> {
    stack.releases("controller").filter_map(postgres).chain(dcgm_jobs(stack)).collect()
}

fn postgres(controller: &LintedResource<'_>) -> Option<Diagnostic> {
    let tally = Some(controller.at("global.kubeTally")).filter(|tally| tally.get("enabled").as_bool() == Some(true))?;
    let is_blank = |value: &Value| value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
    let missing = Vec::from_iter(POSTGRES.into_iter().filter(|key| is_blank(tally.get(key))));
    let has_secret = tally.get("existingSecret").is_unknown() || tally.get("existingSecret").as_bool() == Some(true);
    let error = Diagnostic::error(format!("KubeTally is on, and `global.kubeTally` lacks {}", missing.join(", ")))
        .help("fill them in, or set `existingSecret: true` and name a Secret that has them in `postgresSecretName`");
    controller.report_value("global.kubeTally", error).filter(|_| !missing.is_empty() && !has_secret)
}

/// Warns of DCGM job names that match no scrape job. If the config defines no scrape jobs, Prometheus is managed
/// elsewhere, and nothing is reported.
fn dcgm_jobs(stack: &Stack<'_>) -> Vec<Diagnostic> {
    let jobs_of = |chart: &LintedResource<'_>| {
        let mut jobs = Vec::new();
        walk(&chart.data, &mut Vec::new(), &mut |_, value| {
            jobs.extend(value.get("job_name").as_str().map(str::to_owned))
        });
        let is_monitored = chart.at("dcgmExporter.serviceMonitor.enabled").as_bool() == Some(true);
        jobs.extend(is_monitored.then(|| MONITORED_DCGM_JOB.to_owned()));
        Some((chart.view.cluster_id.clone(), jobs)).filter(|(_, jobs)| !jobs.is_empty())
    };
    let (scraped, mut found) = (Vec::from_iter(stack.charts.iter().filter_map(jobs_of)), Vec::new());
    for (module, list, variable) in DCGM_JOBS {
        for release in stack.releases(module).filter(|release| release.at(list).is_known()) {
            let near =
                scraped.iter().filter(|(cluster_id, _)| module == "ui" || *cluster_id == release.view.cluster_id);
            let jobs = BTreeSet::from_iter(near.flat_map(|(_, jobs)| jobs).map(String::as_str));
            let written = release.at(list).items().iter().find(|item| item.get("name").as_str() == Some(variable));
            let name = written.and_then(|item| item.get("value").as_str()).unwrap_or(DEFAULT_DCGM_JOB);
            if !jobs.is_empty() && !jobs.contains(name) {
                let warning =
                    format!("{variable} is `{name}`, which matches no scrape job, so it finds no GPU metrics");
                found.extend(release.report_value(list, Diagnostic::warning(warning).help(suggestion(name, jobs))));
            }
        }
    }
    found
}
