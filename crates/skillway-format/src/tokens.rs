//! A token count that needs no vocabulary.

/// Estimates how many tokens a model sees in `text`.
///
/// Loading a real tokenizer takes longer than Skillway's whole start, and a count of bytes
/// is far too low for code and for Chinese. This counts the pieces that byte-pair
/// tokenizers split text into before they merge, and errs on the high side of `o200k_base`.
pub fn estimate_tokens(text: &str) -> usize {
    let mut tokens = 0;
    let mut run = (Class::Space, 0);
    for c in text.chars() {
        let class = Class::of(c);
        // A capital begins a word; the small letters after it continue that word.
        if class == run.0 || (class == Class::Small && run == (Class::Capital, 1)) {
            run = (class, run.1 + 1);
        } else {
            tokens += run.0.tokens(run.1);
            run = (class, 1);
        }
    }
    tokens + run.0.tokens(run.1)
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Small,
    Capital,
    Digit,
    Space,
    Mark,
    /// Letters with accents, Greek, Cyrillic, Arabic.
    TwoBytes,
    /// Most scripts of Asia.
    ThreeBytes,
    /// Emoji, symbols and rare scripts.
    Picture,
}

impl Class {
    fn of(c: char) -> Self {
        match (c, c.len_utf8()) {
            ('a'..='z', _) => Self::Small,
            ('A'..='Z', _) => Self::Capital,
            ('0'..='9', _) => Self::Digit,
            (' ', _) => Self::Space,
            (_, 1) => Self::Mark,
            (_, 2) => Self::TwoBytes,
            ('\u{2190}'..='\u{2bff}', _) => Self::Picture,
            (_, 3) => Self::ThreeBytes,
            _ => Self::Picture,
        }
    }

    fn tokens(self, length: usize) -> usize {
        match self {
            Self::Small if length <= 10 => 1,
            Self::Small => length / 4,
            Self::Capital | Self::Mark => length.div_ceil(3),
            Self::Digit => length.div_ceil(2),
            Self::TwoBytes => (length * 2).div_ceil(3),
            // One space belongs to the word after it.
            Self::Space => length.saturating_sub(1).div_ceil(8),
            Self::ThreeBytes => length,
            Self::Picture => length * 3,
        }
    }
}
