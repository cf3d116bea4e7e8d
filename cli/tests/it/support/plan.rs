//! A plan, as its JSON gives it.

use serde_json::Value;

pub struct Plan {
    pub json: Value,
}

impl Plan {
    /// `"create db"` and the like, sorted.
    pub fn actions(&self) -> Vec<String> {
        describe(&self.json["changes"], &["action", "address"])
    }

    #[track_caller]
    pub fn change(&self, address: &str) -> &Value {
        let found = self.json["changes"].as_array().unwrap().iter().find(|change| change["address"] == address);
        found.unwrap_or_else(|| panic!("the plan has no change to {address}: {:?}", self.actions()))
    }

    /// `"update Deployment db"` and the like, sorted.
    #[track_caller]
    pub fn objects(&self, address: &str) -> Vec<String> {
        describe(&self.change(address)["objects"], &["action", "kind", "name"])
    }

    #[track_caller]
    pub fn assert_empty(&self) {
        assert!(self.actions().is_empty(), "the plan is not empty: {:#}", self.json);
    }
}

fn describe(list: &Value, keys: &[&str]) -> Vec<String> {
    let words = |item: &Value| keys.iter().map(|key| item[key].as_str().unwrap()).collect::<Vec<_>>().join(" ");
    let mut lines: Vec<String> = list.as_array().unwrap().iter().map(words).collect();
    lines.sort();
    lines
}
