//! Tests the HTML plan in headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::change_the_demo;
use crate::support::{Project, eventually, scratch};

struct Browser {
    child: Child,
    responses: BufReader<ChildStdout>,
    tab: Option<Value>,
    calls: u64,
    /// The DevTools events received so far.
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    fn open(url: &str) -> Browser {
        let (profile, mut command) = (scratch(), Command::new("/bin/sh"));
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        command.args(["--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run"]);
        command.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
        command.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--window-size=1200,900"]);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let responses = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Browser { child, responses, tab: None, calls: 0, events: Vec::new(), _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.tab = Some(
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take(),
        );
        ["Network.enable", "Runtime.enable", "Log.enable"]
            .iter()
            .for_each(|method| _ = browser.call(method, json!({})));
        browser.call("Page.navigate", json!({"url": url}));
        eventually("the page has loaded", || {
            browser.value("location.protocol + document.readyState") == "file:complete"
        });
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        self.tab.iter().for_each(|tab| request["sessionId"] = tab.clone());
        write!(self.child.stdin.as_ref().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.responses.read_until(0, &mut bytes).unwrap();
            let mut message: Value = serde_json::from_slice(bytes.strip_suffix(b"\0").expect("chromium runs")).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn value(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"]
            .take()
    }

    fn click(&mut self, selector: &str) {
        let find = "e.scrollIntoView({block: 'center', inline: 'center'}); const r = e.getBoundingClientRect(); [r.x + r.width / 2, r.y + r.height / 2]";
        let point = self.value(&format!("{{ const e = document.querySelector({selector:?}); {find} }}"));
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1}),
            );
        }
    }

    fn choose(&mut self, id: &str, label: &str) {
        let pick = format!("e.value = [...e.options].find((o) => o.text == {label:?}).value");
        self.value(&format!("{{ const e = document.getElementById({id:?}); {pick}; e.dispatchEvent(new Event('input', {{bubbles: true}})) }}"));
    }

    fn visible(&mut self) -> Value {
        self.value("[...document.querySelectorAll('.change')].filter((e) => e.checkVisibility()).map((e) => e.querySelector('code').textContent)")
    }

    fn background(&mut self) -> Value {
        self.value("getComputedStyle(document.body).backgroundColor")
    }
}

impl Drop for Browser {
    /// Chromium exits when its pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}

#[test]
#[ignore = "needs Chromium; .ci/run installs it, and runs it"]
fn system_the_page_searches_filters_has_two_themes_and_fetches_nothing() {
    const ODD: &str = "</pre></script><img src=x onerror=window.ran=1>";
    let project = Project::new();
    project.copy_fixture("demo");
    change_the_demo(&project);
    project.replace(
        "egs.yaml",
        "resources:\n",
        &format!("resources:\n  odd: {{type: command, for_each: ['{ODD}'], run: ['{ODD}']}}\n"),
    );
    std::fs::write(
        project.path("plan.html"),
        project.egs("plan --base main --format html").run().assert_success().stdout,
    )
    .unwrap();
    let url = format!("file://{}", project.path("plan.html").display());
    let mut page = Browser::open(&url);

    assert_eq!(page.value("document.title"), "Plan for demo: 1 to create, 1 to update, 8 to delete, with data loss");
    let all = page.visible();
    assert_eq!((all.as_array().unwrap().len(), &all[0]), (10, &json!(format!("odd[{ODD}]"))));
    assert_eq!(
        page.value("[window.ran ?? 0, document.images.length, document.querySelectorAll('svg a').length]"),
        json!([0, 0, 10])
    );

    page.choose("cluster", "hub");
    assert_eq!(page.visible(), json!(["controller/release", "registration[west]/object"]));
    page.choose("action", "delete");
    assert_eq!(page.visible(), json!(["registration[west]/object"]));
    assert_eq!(page.value("document.querySelectorAll('svg a:not(.faded)').length"), 1);
    page.click("svg a[href='#change-0']");
    assert_eq!((page.visible(), page.value("document.getElementById('change-0').open")), (all, json!(true)));
    page.click("#search");
    page.call("Input.insertText", json!({"text": "Controller:1.18"}));
    assert_eq!(page.visible(), json!(["controller/release"]));

    let light = page.background();
    page.call("Emulation.setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}));
    assert_eq!((light.clone(), page.background()), (json!("rgb(255, 255, 255)"), json!("rgb(13, 17, 23)")));
    page.click("#theme");
    assert_eq!(page.background(), light);
    page.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
    );
    assert_eq!(page.value("document.documentElement.scrollWidth <= innerWidth"), true);

    let events_of = |method: &str| Vec::from_iter(page.events.iter().filter(|event| event["method"] == method));
    assert_eq!(
        Vec::from_iter(events_of("Network.requestWillBeSent").iter().map(|it| &it["params"]["request"]["url"])),
        [&url]
    );
    assert_eq!([events_of("Runtime.exceptionThrown"), events_of("Log.entryAdded")].concat(), [&Value::Null; 0]);
}
