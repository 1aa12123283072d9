//! Making one change on top of another, key by key.

use serde_json::Value;

use super::{Object, members};

/// Whether the two say the same. An empty table is none, for TOML and YAML may not show one.
pub(super) fn same(a: Option<&Value>, b: Option<&Value>) -> bool {
    let a = a.unwrap_or_default();
    let b = b.unwrap_or_default();
    if [a, b].iter().all(|value| value.is_object() || value.is_null()) {
        let only_in_b = members(b).filter(|(key, _)| a.get(key).is_none());
        members(a).chain(only_in_b).all(|(key, _)| same(a.get(key), b.get(key)))
    } else {
        a == b
    }
}

/// `current` with the change from `from` to `to`, and the keys at which it keeps its own value instead.
pub(super) fn values(from: &Value, to: &Value, current: &Value) -> (Value, Vec<String>) {
    let mut conflicts = Vec::new();
    (merge(&mut Vec::new(), [from, to, current].map(Some), &mut conflicts).unwrap_or_default(), conflicts)
}

fn merge<'a>(path: &mut Vec<&'a str>, sides: [Option<&'a Value>; 3], conflicts: &mut Vec<String>) -> Option<Value> {
    let [from, to, current] = sides;
    if same(from, to) || same(to, current) {
        return current.cloned();
    } else if same(from, current) {
        return to.cloned();
    }
    // A section may be missing on one side. An entry that one side lacks is kept or dropped whole.
    if !sides.iter().all(|side| side.map_or(path.len() <= 1, Value::is_object)) {
        conflicts.push(path.join("."));
        return current.cloned();
    }
    let only_in_to = to.into_iter().flat_map(members).filter(|(key, _)| current.and_then(|own| own.get(key)).is_none());
    let mut merged = Object::new();
    for (key, _) in current.into_iter().flat_map(members).chain(only_in_to) {
        path.push(key);
        merged.extend(merge(path, sides.map(|side| side?.get(key)), conflicts).map(|value| (key.clone(), value)));
        path.pop();
    }
    Some(merged.into())
}
