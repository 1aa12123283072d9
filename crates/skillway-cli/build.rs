//! Options for the linker.
//!
//! On Windows the main thread gets the 8 MiB of stack that it has elsewhere, which our limits on nesting assume.
//!
//! On Linux the relocations of the release binary are packed. An agent starts the binary for every shell call, and the
//! loader reads its 37,000 relocations each time. Packed, they take a few kilobytes in place of a megabyte.

use std::env::var;
use std::process::Command;

/// The first glibc whose loader reads packed relocations.
const FIRST_GLIBC: (u32, u32) = (2, 36);

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name: &str, wanted: &str| var(name).is_ok_and(|value| value == wanted);
    if is("CARGO_CFG_TARGET_OS", "windows") {
        let option = if is("CARGO_CFG_TARGET_ENV", "msvc") { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={option}{}", 8 * 1024 * 1024);
    }
    // This machine's glibc says nothing about another target's.
    let is_for_this_machine = var("HOST") == var("TARGET") && is("CARGO_CFG_TARGET_ENV", "gnu");
    if is_for_this_machine && is("PROFILE", "release") && glibc_version().is_some_and(|version| version >= FIRST_GLIBC)
    {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}
