//! The few changes that egs makes to Helm's records, for which Helm has no command.

use std::io::Write as _;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::Diagnostic;
use flate2::write::GzEncoder;
use serde_json::{Value as Json, json};

use super::{
    Head, REMOVAL_MARK, REVISION_MARK, Release, Status, UNINSTALLING, damaged, decode, history, label, secret,
};
use crate::claim::STACK_MARK;
use crate::cluster::{Api, Verb, Write};
use crate::object::each;

async fn patch(api: &Api, release: &Release, revision: u64, body: Json) -> Result<(), Diagnostic> {
    let (secret, write) =
        (secret(release, revision), Write { verb: Verb::Patch, manager: "egs", body, is_strict: false });
    api.write(&secret, &write).await.map(drop).map_err(|error| error.on("write", &secret))
}

impl Head {
    /// Says that the release is the stack's, and makes no revision.
    pub async fn claim(&self, api: &Api, release: &Release, stack: &str) -> Result<(), Diagnostic> {
        patch(api, release, self.revision, json!({"metadata": {"labels": {STACK_MARK: stack}}})).await
    }

    /// Takes the stack's label off every revision, and makes no new one.
    pub async fn disown(api: &Api, release: &Release, stack: &str) -> Result<(), Diagnostic> {
        for (revision, _) in history(api, release).await?.iter().filter(|(_, live)| label(live, STACK_MARK) == stack) {
            patch(api, release, *revision, json!({"metadata": {"labels": {STACK_MARK: null}}})).await?;
        }
        Ok(())
    }

    pub async fn announce_removal(&self, api: &Api, release: &Release, stack: &str) -> Result<(), Diagnostic> {
        let labels = json!({STACK_MARK: stack, REMOVAL_MARK: self.revision.to_string()});
        patch(api, release, self.revision, json!({"metadata": {"labels": labels}})).await
    }

    /// A rollback takes no labels but those of the revision that it goes back to.
    pub async fn announce_rollback(&self, api: &Api, release: &Release, to: u64) -> Result<(), Diagnostic> {
        let labels = json!({STACK_MARK: self.stack, REVISION_MARK: (self.revision + 1).to_string()});
        patch(api, release, to, json!({"metadata": {"labels": labels}})).await
    }

    /// Ends a revision that egs left unfinished, as Helm would have, so that Helm takes the release on again.
    pub async fn close(&self, api: &Api, release: &Release, has_succeeded: bool) -> Result<(), Diagnostic> {
        let Status::Interrupted(word) = &self.status else { return Ok(()) };
        let (status, description) =
            if has_succeeded { ("deployed", "Complete".into()) } else { ("failed", format!("Cut short while {word}")) };
        self.rewrite(api, release, word, status, |stored| stored["info"]["description"] = description.into()).await
    }

    /// For an uninstall that is past its `pre-delete` hooks. Helm would run them again, without the objects that they need.
    pub async fn drop_first_farewell(&self, api: &Api, release: &Release) -> Result<(), Diagnostic> {
        let edit = |stored: &mut Json| {
            let hooks = stored.get_mut("hooks").and_then(Json::as_array_mut).into_iter().flatten();
            hooks
                .filter_map(|hook| hook.get_mut("events")?.as_array_mut())
                .for_each(|events| events.retain(|it| it != "pre-delete"));
        };
        self.rewrite(api, release, UNINSTALLING, UNINSTALLING, edit).await
    }

    /// For hooks that ran ahead of the install. `reports` are Helm's own, from that run.
    pub async fn note_hooks(&self, api: &Api, release: &Release, reports: &Json) -> Result<(), Diagnostic> {
        let edit = |stored: &mut Json| {
            for hook in stored.get_mut("hooks").and_then(Json::as_array_mut).into_iter().flatten() {
                let is_its = |report: &&Json| ["kind", "name", "events"].iter().all(|key| report[key] == hook[key]);
                if let Some(report) = each(reports).find(is_its) {
                    hook["last_run"] = report["last_run"].clone();
                }
            }
        };
        self.rewrite(api, release, "deployed", "deployed", edit).await
    }

    /// Does nothing unless the status is still `from`.
    async fn rewrite(
        &self,
        api: &Api,
        release: &Release,
        from: &str,
        to: &str,
        edit: impl FnOnce(&mut Json),
    ) -> Result<(), Diagnostic> {
        let secret = secret(release, self.revision);
        let live = api.get(&secret).await.map_err(|error| error.on("read", &secret))?.unwrap_or_default();
        if label(&live, "status") != from {
            return Ok(());
        }
        let stored = decode::<Json>(&live["data"]["release"]).filter(|stored| stored["info"].is_object());
        let mut stored = stored.ok_or_else(|| damaged(&secret))?;
        stored["info"]["status"] = to.into();
        edit(&mut stored);
        let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::best());
        let gzipped =
            gzip.write_all(stored.to_string().as_bytes()).and_then(|()| gzip.finish()).map_err(|_| damaged(&secret))?;
        let metadata = json!({"uid": self.uid, "labels": {"status": to}});
        let body = json!({"metadata": metadata, "data": {"release": STANDARD.encode(STANDARD.encode(gzipped))}});
        patch(api, release, self.revision, body).await
    }

    /// Deletes every record, the newest last.
    pub async fn purge(api: &Api, release: &Release) -> Result<(), Diagnostic> {
        for (revision, _) in history(api, release).await? {
            let secret = secret(release, revision);
            api.delete(&secret).await.map_err(|error| error.on("delete", &secret))?;
        }
        Ok(())
    }
}
