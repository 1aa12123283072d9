//! The file in which vectors are cached by the text that they came from.
//!
//! It is a run of records: a key, a length of two bytes, so many values of one byte, and a checksum.
//! Records are only added, so readers take no lock, and one that a crash cut short ends the file.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillway_format::Digest;

/// The version of the format is in the name, so builds that differ in it do not meet.
const FILE: &str = "vectors-1";

pub(super) type Key = [u8; 16];
/// Only its direction counts, so it is scaled to fill a byte.
pub(super) type Vector = Arc<[i8]>;

fn short<const N: usize>(bytes: impl AsRef<[u8]>) -> [u8; N] {
    let digest = Digest::of(bytes);
    std::array::from_fn(|at| digest.as_bytes()[at])
}

pub(super) fn key(encoder: &str, [description, name]: &[String; 2]) -> Key {
    short(format!("{encoder}\0{name}\0{description}"))
}

fn record(key: &Key, vector: &[i8]) -> Vec<u8> {
    let mut record = [&key[..], &(vector.len() as u16).to_le_bytes()].concat();
    record.extend(vector.iter().map(|value| value.cast_unsigned()));
    record.extend(short::<4>(&record));
    record
}

fn next_record(input: &mut impl Read) -> Option<(Key, Vector, usize)> {
    let mut record = vec![0; 18];
    input.read_exact(&mut record).ok()?;
    record.resize(18 + usize::from(u16::from_le_bytes([record[16], record[17]])) + 4, 0);
    input.read_exact(&mut record[18..]).ok()?;
    let (content, _) = record.split_last_chunk::<4>().filter(|(content, check)| short(content) == **check)?;
    Some((*content.first_chunk()?, content[18..].iter().map(|byte| byte.cast_signed()).collect(), record.len()))
}

pub(super) struct Store(PathBuf);

/// The right to add to a [`Store`], which one writer of one process has at a time.
pub(super) struct Writer {
    file: File,
    /// How many records there are.
    pub count: usize,
    _turn: File,
}

impl Store {
    pub fn new(folder: &Path) -> Self {
        Self(folder.join(FILE))
    }

    /// Hands each record to `take`, and returns their number and their bytes.
    pub fn read(&self, mut take: impl FnMut(Key, Vector)) -> (usize, u64) {
        let Ok(mut input) = File::open(&self.0).map(BufReader::new) else { return (0, 0) };
        std::iter::from_fn(|| next_record(&mut input)).fold((0, 0), |(count, bytes), (key, vector, size)| {
            take(key, vector);
            (count + 1, bytes + size as u64)
        })
    }

    /// Waits for its turn, and then reads: whoever had it may have made the same vectors.
    pub fn writer(&self, take: impl FnMut(Key, Vector)) -> io::Result<Writer> {
        self.0.parent().map(fs::create_dir_all).transpose()?;
        let open = |path: &Path| File::options().create(true).write(true).truncate(false).open(path);
        let turn = open(&self.0.with_extension("lock"))?;
        turn.lock()?;
        let (count, bytes) = self.read(take);
        let mut writer = Writer { file: open(&self.0)?, count, _turn: turn };
        writer.cut(bytes)?;
        Ok(writer)
    }
}

impl Writer {
    /// Drops all but the first `bytes`.
    pub fn cut(&mut self, bytes: u64) -> io::Result<()> {
        self.file.set_len(bytes)?;
        self.file.seek(io::SeekFrom::Start(bytes)).map(drop)
    }

    pub fn add<'a>(&mut self, vectors: impl Iterator<Item = (&'a Key, &'a Vector)>) -> io::Result<()> {
        self.file.write_all(&vectors.flat_map(|(key, vector)| record(key, vector)).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn all(store: &Store) -> Vec<(Key, Vector)> {
        let mut records = Vec::new();
        store.read(|key, vector| records.push((key, vector)));
        records
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn damage_costs_the_records_from_there_on_and_changes_none(
            written in prop::collection::vec((any::<Key>(), prop::collection::vec(any::<i8>(), 0..40)), 1..8),
            place: prop::sample::Index,
            is_cut: bool,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let store = Store::new(folder.path());
            let written: Vec<(Key, Vector)> = written.into_iter().map(|(key, values)| (key, values.into())).collect();
            let add = |records: &[(Key, Vector)]| {
                store.writer(|_, _| ()).unwrap().add(records.iter().map(|(key, vector)| (key, vector))).unwrap();
            };
            add(&written);
            prop_assert_eq!(&all(&store), &written);

            let mut bytes = fs::read(&store.0).unwrap();
            let at = place.index(bytes.len());
            if is_cut { bytes.truncate(at) } else { bytes[at] ^= 1 }
            fs::write(&store.0, bytes).unwrap();
            let kept = all(&store);
            prop_assert!(kept.len() < written.len() && written.starts_with(&kept));
            add(&written[kept.len()..]);
            prop_assert_eq!(all(&store), written);
        }
    }
}
