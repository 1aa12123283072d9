//! What a skill may be called.

use unicode_general_category::{GeneralCategory as Category, get_general_category};
use unicode_normalization::UnicodeNormalization;

use crate::limits::MAX_NAME_CHARS;

/// Whether `name` is 1 to 64 lower-case letters or digits, with single hyphens inside.
///
/// Letters of any script count, after NFKC, as in the format's reference validator.
pub fn is_valid_name(name: &str) -> bool {
    let name: String = name.nfkc().take(MAX_NAME_CHARS + 1).collect();
    name.chars().count() <= MAX_NAME_CHARS
        && name.split('-').all(|word| !word.is_empty() && word.chars().all(is_name_char))
}

fn is_name_char(c: char) -> bool {
    matches!(
        get_general_category(c),
        Category::LowercaseLetter
            | Category::ModifierLetter
            | Category::OtherLetter
            | Category::DecimalNumber
            | Category::LetterNumber
            | Category::OtherNumber
    )
}

/// Whether two names are equal once normalised: macOS hands out folder names decomposed.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a == b || a.nfkc().eq(b.nfkc())
}

/// A valid ASCII name made from `text`, or `None` if it holds no letter or digit.
///
/// ```
/// assert_eq!(skillway_format::slug("Tide Tables (Süd)").as_deref(), Some("tide-tables-sud"));
/// ```
pub fn slug(text: &str) -> Option<String> {
    let ascii = deunicode::deunicode_with_tofu(text, " ").to_ascii_lowercase();
    let words: Vec<&str> = ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut slug = words.join("-");
    slug.truncate(MAX_NAME_CHARS);
    let slug = slug.trim_end_matches('-');
    (!slug.is_empty()).then(|| slug.to_owned())
}
