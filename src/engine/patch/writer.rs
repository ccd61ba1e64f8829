//! Writes `add` operations straight to JSON.
//!
//! A `path` is this crate's own text and needs no escaping. A map's keys come from policies, and
//! are escaped.

use serde::{Serialize, Serializer};

#[derive(Default)]
pub struct Writer {
    json: Vec<u8>,
    /// The path of the innermost object that is being created, and how many are. What goes into a
    /// new object is written inside it, which saves the API server an operation for each level.
    creating: String,
    open_objects: usize,
}

impl Writer {
    fn operation(&mut self, path: &str, last_step: Option<&str>, value: &impl Serialize) {
        self.begin(path, last_step);
        serde_json::to_writer(&mut self.json, value)
            .expect("maps with string keys always serialise");
        if self.open_objects == 0 {
            self.json.push(b'}');
        }
    }

    /// Writes all that comes before the value at a path.
    fn begin(&mut self, path: &str, last_step: Option<&str>) {
        while self.open_objects > 0 {
            if let Some(field) =
                path.strip_prefix(&self.creating).and_then(|rest| rest.strip_prefix('/'))
            {
                let separator = if self.json.ends_with(b"{") { "\"" } else { ",\"" };
                for part in [separator, field, "\":"] {
                    self.json.extend_from_slice(part.as_bytes());
                }
                return;
            }
            self.close_object();
        }
        self.begin_operation(path, last_step);
    }

    fn close_object(&mut self) {
        self.creating.truncate(self.creating.bytes().rposition(|byte| byte == b'/').unwrap_or(0));
        self.open_objects -= 1;
        self.json.extend_from_slice(if self.open_objects == 0 { b"}}" } else { b"}" });
    }

    fn begin_operation(&mut self, path: &str, last_step: Option<&str>) {
        let json = &mut self.json;
        if json.is_empty() {
            json.reserve(2048);
            json.push(b'[');
        } else {
            json.push(b',');
        }
        json.extend_from_slice(br#"{"op":"add","path":""#);
        json.extend_from_slice(path.as_bytes());
        if let Some(step) = last_step {
            json.push(b'/');
            let is_special = |byte: &u8| matches!(byte, b'~' | b'/' | b'"' | b'\\' | ..b' ');
            for piece in step.as_bytes().split_inclusive(is_special) {
                json.extend_from_slice(piece);
                match json.pop_if(|last| is_special(last)) {
                    Some(b'~') => json.extend_from_slice(b"~0"),
                    Some(b'/') => json.extend_from_slice(b"~1"),
                    Some(byte) => json.extend(format!("\\u{byte:04x}").bytes()),
                    None => {}
                }
            }
        }
        json.extend_from_slice(br#"","value":"#);
    }

    pub fn add(&mut self, path: &str, value: &impl Serialize) {
        self.operation(path, None, value);
    }

    /// Creates a missing object. Its fields must be written next.
    pub fn ensure(&mut self, path: &str, exists: bool) {
        if !exists {
            self.begin(path, None);
            self.json.push(b'{');
            path.clone_into(&mut self.creating);
            self.open_objects += 1;
        }
    }

    pub fn append(&mut self, path: &str, exists: bool, items: &[impl Serialize]) {
        if exists {
            items.iter().for_each(|item| self.operation(path, Some("-"), item));
        } else if !items.is_empty() {
            self.add(path, &items);
        }
    }

    pub fn merge(&mut self, path: &str, exists: bool, entries: &[(&str, impl Serialize)]) {
        if exists {
            entries.iter().for_each(|(key, value)| self.operation(path, Some(key), value));
        } else if !entries.is_empty() {
            self.add(path, &Object(entries));
        }
    }

    pub fn finish(mut self) -> Option<Vec<u8>> {
        self.json.first()?;
        while self.open_objects > 0 {
            self.close_object();
        }
        self.json.push(b']');
        Some(self.json)
    }
}

/// Pairs that serialise as a JSON object.
pub struct Object<'a, V>(pub &'a [(&'a str, V)]);

impl<V: Serialize> Serialize for Object<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn new_objects_are_one_operation_with_all_that_goes_into_them() {
        let mut writer = Writer::default();
        writer.ensure("/a", false);
        writer.ensure("/a/b", false);
        writer.append("/a/b/list", false, &[1]);
        writer.add("/a/bc", &2);
        writer.ensure("/ab", false);
        let patch: serde_json::Value = serde_json::from_slice(&writer.finish().unwrap()).unwrap();
        assert_eq!(
            patch,
            json!([
                {"op": "add", "path": "/a", "value": {"b": {"list": [1]}, "bc": 2}},
                {"op": "add", "path": "/ab", "value": {}},
            ])
        );
    }

    #[test]
    fn any_key_stays_one_key() {
        let key = "a/b~1\"\\\né";
        let mut writer = Writer::default();
        writer.merge("/map", true, &[(key, "value")]);
        let patch: json_patch::Patch = serde_json::from_slice(&writer.finish().unwrap()).unwrap();
        let mut document = json!({"map": {}});
        json_patch::patch(&mut document, &patch).unwrap();
        assert_eq!(document, json!({"map": {key: "value"}}));
    }
}
