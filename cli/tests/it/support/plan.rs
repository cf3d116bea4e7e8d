//! Accessors and assertions for the output of `egs plan --format json`.

use serde_json::Value;

/// A plan in its JSON form. An address is the name of a resource in the config.
pub struct Plan {
    pub json: Value,
}

impl Plan {
    /// Returns the action and address of each change, such as `"create db"`, sorted.
    pub fn actions(&self) -> Vec<String> {
        describe(&self.json["changes"], &["action", "address"])
    }

    #[track_caller]
    pub fn change(&self, address: &str) -> &Value {
        let found = self.json["changes"].as_array().unwrap().iter().find(|change| change["address"] == address);
        found.unwrap_or_else(|| panic!("the plan has no change to {address}: {:?}", self.actions()))
    }

    /// Returns the object changes of one resource, such as `"update Deployment db"`, sorted.
    #[track_caller]
    pub fn objects(&self, address: &str) -> Vec<String> {
        describe(&self.change(address)["objects"], &["action", "kind", "name"])
    }

    /// Like [`Plan::objects`], but omits dynamically provisioned PersistentVolumes, whose names are random.
    #[track_caller]
    pub fn named_objects(&self, address: &str) -> Vec<String> {
        self.objects(address).into_iter().filter(|object| !object.contains(" PersistentVolume pvc-")).collect()
    }

    pub fn all_objects(&self) -> impl Iterator<Item = &Value> {
        self.json["changes"].as_array().unwrap().iter().flat_map(|change| change["objects"].as_array().unwrap())
    }

    /// Returns the change to one object. `name` is its kind and name, such as `"Deployment db"`.
    #[track_caller]
    pub fn object(&self, address: &str, name: &str) -> &Value {
        let mut objects = self.change(address)["objects"].as_array().unwrap().iter();
        let found = objects.find(|object| join_fields(object, &["kind", "name"]) == name);
        found.unwrap_or_else(|| panic!("{address} does not change {name}: {:#}", self.change(address)))
    }

    #[track_caller]
    pub fn diff(&self, address: &str, name: &str) -> &str {
        self.object(address, name)["diff"].as_str().unwrap()
    }

    /// Returns the side effects of one resource's change, such as `"restart Deployment db"`, sorted.
    #[track_caller]
    pub fn effects(&self, address: &str) -> Vec<String> {
        describe(&self.change(address)["effects"], &["effect", "kind", "name"])
    }

    #[track_caller]
    pub fn assert_empty(&self) {
        assert!(self.actions().is_empty(), "the plan is not empty: {:#}", self.json);
    }
}

fn join_fields(item: &Value, keys: &[&str]) -> String {
    keys.iter().map(|key| item[key].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn describe(list: &Value, keys: &[&str]) -> Vec<String> {
    let mut lines: Vec<String> = list.as_array().unwrap().iter().map(|item| join_fields(item, keys)).collect();
    lines.sort();
    lines
}
