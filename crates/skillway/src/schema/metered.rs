//! A limit on the work of checking a value against a schema.
//!
//! With a recursive `oneOf`, the validator's time and memory can multiply with each level of the
//! value, and it has no limit of its own. It reads a value through a trait, though. So each look
//! at the value costs a step here, and when the steps are used up, the validator's stack is unwound.

use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp, unique};
use serde_json::{Map, Number, Value};

/// Bytes of text that one step pays for.
const BYTES_IN_A_STEP: usize = 16;

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct OutOfSteps;

/// The result of `work`, unless it needs more than `steps`.
pub(crate) fn within<T>(steps: usize, work: impl FnOnce() -> T) -> Option<T> {
    STEPS_LEFT.set(steps);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    STEPS_LEFT.set(usize::MAX);
    outcome.ok()
}

fn spend(steps: usize) {
    match STEPS_LEFT.get().checked_sub(steps) {
        Some(left) => STEPS_LEFT.set(left),
        None => give_up(),
    }
}

/// Unlike a panic, this prints nothing. A program that is built to abort on a panic goes on without a limit.
fn give_up() {
    if cfg!(panic = "unwind") {
        resume_unwind(Box::new(OutOfSteps));
    }
}

/// The steps that it takes to read all of `value`.
pub(crate) fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / BYTES_IN_A_STEP,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() / BYTES_IN_A_STEP + size(field)).sum(),
        _ => 0,
    }
}

/// The representation of JSON whose nodes are [`Counted`].
pub(crate) struct Metered;

/// A value, or the inside of one, whose every use costs a step.
#[derive(Clone, Copy)]
pub(crate) struct Counted<T>(pub T);

impl<T: Copy> Counted<T> {
    fn look(&self) -> T {
        spend(1);
        self.0
    }
}

impl Json for Metered {
    type Node<'a> = Counted<&'a Value>;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), text: &str, inspect: impl FnOnce(Counted<&Value>) -> T) -> T {
        inspect(Counted(&text.into()))
    }
}

impl<'a> Node<'a, Metered> for Counted<&'a Value> {
    type Object = Counted<&'a Map<String, Value>>;
    type Array = Counted<&'a [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.look().as_object().map(Counted)
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.look().as_array().map(|items| Counted(&items[..]))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.look().as_str()?;
        spend(text.len() / BYTES_IN_A_STEP);
        Some(Cow::Borrowed(text))
    }

    fn as_number(&self) -> Option<&'a Number> {
        let number = self.look().as_number()?;
        // The validator computes with floats, and would misjudge a number such as 1e999.
        if number.as_f64().is_none() {
            give_up();
        }
        Some(number)
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look().as_bool()
    }

    fn is_null(&self) -> bool {
        self.look().is_null()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.look())
    }

    fn equals_value(&self, expected: &Value) -> bool {
        spend(size(expected));
        cmp::equal(self.0, expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        // An error keeps a copy.
        spend(size(self.0));
        Cow::Borrowed(self.0)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.look())
    }
}

type Member<'a> = (&'a String, &'a Value);

impl<'a> Object<'a, Metered> for Counted<&'a Map<String, Value>> {
    type Node = Counted<&'a Value>;
    type MemberName = &'a str;
    type MembersIter = std::iter::Map<serde_json::map::Iter<'a>, fn(Member<'a>) -> (&'a str, Self::Node)>;

    fn len(&self) -> usize {
        self.look().len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        self.look().get(key).map(Counted)
    }

    fn members(&self) -> Self::MembersIter {
        self.look().iter().map(|(key, field)| {
            spend(1 + key.len() / BYTES_IN_A_STEP);
            (key, Counted(field))
        })
    }
}

impl<'a> Array<'a, Metered> for Counted<&'a [Value]> {
    type Node = Counted<&'a Value>;
    type ElementsIter = std::iter::Map<std::slice::Iter<'a, Value>, fn(&'a Value) -> Self::Node>;

    fn len(&self) -> usize {
        self.look().len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.look().iter().map(|item| Counted(Counted(item).look()))
    }

    fn is_unique(&self) -> bool {
        spend(self.0.iter().map(size).sum());
        unique::is_unique(self.0)
    }
}
