//! Looking into a parsed config, where any value may be missing or of another type than expected.

use serde_json::Value;

use super::Object;

/// The value at the end of `keys`, or null.
pub fn at<'a>(value: &'a Value, keys: &[impl AsRef<str>]) -> &'a Value {
    keys.iter().fold(value, |value, key| &value[key.as_ref()])
}

/// The object at the end of `keys`, which is made in place of anything else.
pub fn object_at<'a>(mut value: &'a mut Value, keys: &[impl AsRef<str>]) -> &'a mut Object {
    for key in keys {
        value = as_object(value).entry(key.as_ref()).or_insert(Value::Null);
    }
    as_object(value)
}

/// The members of `value`, if it is an object.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// `key` as `table` spells it, for keys match in any letter case.
pub fn spelling(table: &Value, key: &str) -> String {
    let written = members(table).map(|(written, _)| written).find(|written| written.eq_ignore_ascii_case(key));
    written.filter(|_| table.get(key).is_none()).map_or(key, String::as_str).to_owned()
}

/// A string, a number or a switch as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The texts of a list, or the one text that stands in its place.
pub fn texts(value: &Value) -> Vec<String> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(scalar).collect()
}

/// The members of `value`, which is first replaced by an empty object if it is anything else.
pub fn as_object(value: &mut Value) -> &mut Object {
    if !value.is_object() {
        *value = Object::new().into();
    }
    value.as_object_mut().expect("it was made an object")
}

/// The items of `value`, if it is a list.
pub fn items_of(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// A string as it is, and any other value as JSON.
pub fn as_plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The value of `key` in an entry of our config, in any letter case.
pub fn field<'a>(entry: &'a Value, key: &str) -> &'a Value {
    &entry[spelling(entry, key)]
}
