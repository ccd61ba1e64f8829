//! Writes `add` operations straight to JSON.
//!
//! A `path` is this crate's own text and needs no escaping. A map's keys come from policies, and
//! are escaped.

use serde::{Serialize, Serializer};

#[derive(Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    fn operation(&mut self, path: &str, last_step: Option<&str>, value: &impl Serialize) {
        self.open(path, last_step);
        serde_json::to_writer(&mut self.0, value).expect("maps with string keys always serialise");
        self.0.push(b'}');
    }

    fn open(&mut self, path: &str, last_step: Option<&str>) {
        let json = &mut self.0;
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

    pub fn ensure(&mut self, path: &str, exists: bool) {
        if !exists {
            self.add(path, &Empty {});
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
        self.0.first()?;
        self.0.push(b']');
        Some(self.0)
    }
}

#[derive(Serialize)]
struct Empty {}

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
