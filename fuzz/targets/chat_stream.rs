//! A model's answer. How it is cut into pieces makes no difference.

#![no_main]

#[path = "../../crates/skillway-app/src/chat/stream.rs"]
#[allow(unused)]
mod stream;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = |size: usize| {
        let mut reader = stream::Reader::default();
        bytes.chunks(size).try_for_each(|piece| reader.feed(piece).map(drop))?;
        reader
            .finish()
            .map(|(reply, _)| (reply.calls.iter().map(stream::ToolRequest::parsed).collect::<Vec<_>>(), reply.text))
    };
    assert_eq!(read(7), read(usize::MAX));
});
