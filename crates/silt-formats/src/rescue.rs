//! Builds the JSON value of the rescued data column.

use serde::de::IgnoredAny;
use serde_json::Value;

/// Enough for one or two values and a file path.
const INITIAL_CAPACITY: usize = 192;

/// A JSON object of rescued values, nested by path and serialized incrementally.
#[derive(Default)]
pub struct RescuedData {
    json: Vec<u8>,
    /// The names of the nested objects that are still open, outermost first.
    open_path: Vec<String>,
}

impl RescuedData {
    /// Inserts the JSON value `json` at `path`. Non-standard JSON is inserted as a string.
    pub fn insert_json(&mut self, path: &[String], json: &str) {
        let Some((name, parent_path)) = path.split_last() else {
            return;
        };
        self.begin_member(parent_path, name);
        if serde_json::from_str::<IgnoredAny>(json).is_ok() {
            self.json.extend_from_slice(json.as_bytes());
        } else {
            self.write_string(json);
        }
    }

    /// Inserts the string `value` as the top-level member `name`.
    pub fn insert_string(&mut self, name: &str, value: &str) {
        self.begin_member(&[], name);
        self.write_string(value);
    }

    /// Returns `true` if nothing has been inserted.
    pub fn is_empty(&self) -> bool {
        self.json.is_empty()
    }

    /// Closes all objects and returns the JSON. At least one value must have been inserted.
    pub fn into_json(mut self) -> Vec<u8> {
        self.json
            .resize(self.json.len() + self.open_path.len() + 1, b'}');
        self.json
    }

    /// Closes and opens objects until `parent_path` is open, and writes the key `name`.
    fn begin_member(&mut self, parent_path: &[String], name: &str) {
        let common_depth = self
            .open_path
            .iter()
            .zip(parent_path)
            .take_while(|(open, parent)| open == parent)
            .count();
        self.json
            .reserve(INITIAL_CAPACITY.saturating_sub(self.json.len()));
        self.json
            .extend(self.open_path.drain(common_depth..).map(|_| b'}'));
        self.json.push(if self.is_empty() { b'{' } else { b',' });
        for parent in &parent_path[common_depth..] {
            self.write_string(parent);
            self.json.extend_from_slice(b":{");
            self.open_path.push(parent.clone());
        }
        self.write_string(name);
        self.json.push(b':');
    }

    fn write_string(&mut self, value: &str) {
        serde_json::to_writer(&mut self.json, value).expect("writing to a Vec cannot fail");
    }
}

/// Returns `true` if `json` contains only nulls and containers.
pub fn has_only_nulls(json: &str) -> bool {
    json.starts_with(['n', '[', '{'])
        && serde_json::from_str(json).is_ok_and(|value| are_all_leaves_null(&value))
}

fn are_all_leaves_null(value: &Value) -> bool {
    match value {
        Value::Array(elements) => elements.iter().all(are_all_leaves_null),
        Value::Object(members) => members.values().all(are_all_leaves_null),
        scalar => scalar.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use super::RescuedData;

    #[test]
    fn consecutive_paths_share_their_parent_objects() {
        let mut data = RescuedData::default();
        for (path, json) in [
            ("a.b.c", "1"),
            ("a.b.d", "'x'"),
            ("a.e", "[]"),
            ("f.g", "true"),
        ] {
            data.insert_json(&path.split('.').map(String::from).collect::<Vec<_>>(), json);
        }
        assert_eq!(
            data.into_json(),
            br#"{"a":{"b":{"c":1,"d":"'x'"},"e":[]},"f":{"g":true}}"#
        );
    }
}
