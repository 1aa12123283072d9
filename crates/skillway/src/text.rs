//! Shortening and measuring text. `terms` splits it into words, and `suggest` finds the name that was probably meant.

pub(crate) mod suggest;
pub(crate) mod terms;

/// `text` on one line, cut between words to at most `limit` characters, with `…` if it was.
pub fn shorten(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let spaced = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let line: String = spaced.take(limit.saturating_add(1)).collect();
    if line.chars().count() <= limit {
        return line;
    }
    let head = prefix(&line, limit.saturating_sub(1));
    let cut = if line[head.len()..].starts_with(' ') { None } else { head.rfind(' ') };
    let head = cut.filter(|cut| *cut > head.len() / 2).map_or(head, |cut| &head[..cut]);
    format!("{}…", head.trim_end_matches([' ', ',', ';', ':', '(']))
}

/// The first `chars` characters of `text`.
pub(crate) fn prefix(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

/// Whether `text` has more than `chars` characters.
pub(crate) fn is_longer(text: &str, chars: usize) -> bool {
    prefix(text, chars).len() < text.len()
}

/// The first sentence of `text`. A line break ends it too, unless the line was only wrapped.
pub(crate) fn first_sentence(text: &str) -> &str {
    let text = text.trim();
    let ends_here = |&(at, c): &(usize, char)| {
        let before = &text[..at];
        let after = &text[at + c.len_utf8()..];
        let abbreviated = || ["e.g", "i.e", "vs", "etc"].iter().any(|word| before.ends_with(word));
        match c {
            '.' | '!' | '?' => after.starts_with(char::is_whitespace) && !abbreviated(),
            '。' => true,
            '\n' => !after.trim_start_matches([' ', '\t']).starts_with(char::is_lowercase),
            _ => false,
        }
    };
    text.char_indices().find(ends_here).map_or(text, |(at, c)| text[..at + c.len_utf8()].trim_end())
}

/// As many whole sentences of `text` as fit in `limit` characters, on one line. The first is
/// cut if it must be.
pub(crate) fn sentences(text: &str, limit: usize) -> String {
    let text = text.trim();
    if !is_longer(text, limit) {
        return shorten(text, limit);
    }
    let mut end = first_sentence(text).len();
    loop {
        let rest = text[end..].trim_start();
        let next = text.len() - rest.len() + first_sentence(rest).len();
        if rest.is_empty() || is_longer(&text[..next], limit) {
            return shorten(&text[..end], limit);
        }
        end = next;
    }
}

/// "1 tool", "2 tools".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The bytes that `value` takes as JSON.
pub(crate) fn json_size(value: &impl serde::Serialize) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    _ = serde_json::to_writer(&mut counter, value);
    counter.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_words_and_characters() {
        assert_eq!(shorten(" one\ntwo\u{1b} ", 7), "one two");
        assert_eq!(shorten("one two, three", 12), "one two…");
        assert_eq!(shorten("潮汐表格", 3), "潮汐…");
    }

    #[test]
    fn a_sentence_ends_at_a_stop_or_a_new_line_but_not_at_a_wrap() {
        assert_eq!(first_sentence("Reads a.txt, e.g. this. Next."), "Reads a.txt, e.g. this.");
        assert_eq!(first_sentence("\nCreate a page\nErrors: 400"), "Create a page");
        assert_eq!(first_sentence("Reads a\n  file. Next."), "Reads a\n  file.");
        assert_eq!(sentences("Old.\nUse b. Or else c.", 15), "Old. Use b.");
    }
}
