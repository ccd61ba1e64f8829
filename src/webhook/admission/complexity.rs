//! A bound on how much of a review is ever turned into structures.
//!
//! Three bytes of JSON, such as `{},` in a list of tolerations, can take a hundred in memory, and
//! the API server calls webhooks before it validates a pod. So size alone is no bound.

/// A pod with a hundred containers has about a tenth as many.
const MAX_VALUES: usize = 50_000;
/// As deep as serde_json will go.
const MAX_DEPTH: usize = 128;

/// A value takes two bytes or more, and serde_json bounds the depth of what it builds.
pub fn is_surely_within_bounds(json: &[u8]) -> bool {
    json.len() <= 2 * MAX_VALUES
}

/// `json` must be well-formed.
pub fn is_within_bounds(json: &str) -> bool {
    let (mut values, mut depth) = (0, 0_usize);
    let (mut in_string, mut is_escaped) = (false, false);
    for byte in json.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' => (values, depth) = (values + 1, depth + 1),
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if values > MAX_VALUES || depth >= MAX_DEPTH {
            return false;
        }
    }
    true
}
