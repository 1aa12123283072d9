//! Which item of a changed list or table stands for which old one, so that it can keep that one's text and comments.

use serde_json::Value;

/// One item, in the order of the new text. A removed one keeps its place, for the comments above it stay.
pub(super) enum Item<'a> {
    /// The old item at `index`, whose value may have changed.
    Kept {
        index: usize,
        old: &'a Value,
        new: &'a Value,
    },
    Removed {
        index: usize,
    },
    /// An item of a list has no key.
    Added {
        key: Option<&'a str>,
        value: &'a Value,
    },
}

/// `None` unless both are lists or both are tables, and `old` is what the text's items say.
/// `keys` has one for each item of the text, which is `None` in a list.
pub(super) fn pair<'a>(keys: &[Option<String>], old: &'a Value, new: &'a Value) -> Option<Vec<Item<'a>>> {
    match (old, new) {
        (Value::Array(old), Value::Array(new)) if old.len() == keys.len() => Some(of_lists(old, new)),
        (Value::Object(old), Value::Object(new)) if old.len() == keys.len() => {
            let known = keys.iter().enumerate().map(|(index, key)| {
                let (key, old) = old.get_key_value(key.as_ref()?)?;
                Some(new.get(key).map_or(Item::Removed { index }, |new| Item::Kept { index, old, new }))
            });
            let added = new.iter().filter(|(key, _)| !old.contains_key(*key));
            known.chain(added.map(|(key, value)| Some(Item::Added { key: Some(key), value }))).collect()
        }
        _ => None,
    }
}

fn of_lists<'a>(old: &'a [Value], new: &'a [Value]) -> Vec<Item<'a>> {
    let mut unused: Vec<usize> = (0..old.len()).collect();
    let mut take = |fits: &dyn Fn(usize) -> bool| Some(unused.remove(unused.iter().rposition(|index| fits(*index))?));
    // From the end, since wrapping puts words before a command's own, and may repeat one of those.
    let mut sources: Vec<Option<usize>> = new.iter().rev().map(|value| take(&|index| old[index] == *value)).collect();
    sources.reverse();
    // A table in the place of another is that one, changed. A text is another text, and the old comment is not about it.
    for (place, source) in sources.iter_mut().enumerate().filter(|(_, source)| source.is_none()) {
        *source = take(&|index| index == place && old[index].is_object() && new[place].is_object());
    }

    let mut removed = unused.into_iter().peekable();
    let mut items = Vec::new();
    for (place, value) in new.iter().enumerate() {
        let next_kept = sources[place..].iter().flatten().next().copied().unwrap_or(usize::MAX);
        items.extend(
            std::iter::from_fn(|| removed.next_if(|index| *index < next_kept)).map(|index| Item::Removed { index }),
        );
        items.push(match sources[place] {
            Some(index) => Item::Kept { index, old: &old[index], new: value },
            None => Item::Added { key: None, value },
        });
    }
    items.extend(removed.map(|index| Item::Removed { index }));
    items
}
