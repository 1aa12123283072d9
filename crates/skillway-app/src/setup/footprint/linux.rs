//! The processes and the memory of a running server, from `/proc`.

use std::fs::read_to_string;
use std::path::Path;

use super::figures::Footprint;

/// That of the process group which `leader` leads. Memory is PSS, which counts a shared page once.
pub(super) fn of_group(leader: u32) -> Option<Footprint> {
    let kilobytes_if_member = |process: &Path| {
        // The group is the third field after the program's name, which is in brackets and may hold spaces.
        let stat = read_to_string(process.join("stat")).ok()?;
        stat.rsplit_once(')')?.1.split_whitespace().nth(2)?.parse::<u32>().ok().filter(|group| *group == leader)?;
        let memory = read_to_string(process.join("smaps_rollup")).ok()?;
        memory.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()?.parse::<u64>().ok())
    };
    let processes = std::fs::read_dir("/proc").ok()?.flatten();
    let sizes: Vec<u64> = processes.filter_map(|process| kilobytes_if_member(&process.path())).collect();
    (!sizes.is_empty()).then(|| Footprint { processes: sizes.len(), memory_bytes: sizes.iter().sum::<u64>() * 1024 })
}
