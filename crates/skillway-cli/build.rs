//! Links the release binary for Linux at a fixed address.
//!
//! An agent starts it for every shell call, and the loader's 37,000 relocations are a fifth of
//! such a call. The price is that the program's own code is not placed at random, though its
//! stack, heap and libraries are. Building with `SKILLWAY_PIE=1` keeps that.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-env-changed=SKILLWAY_PIE");
    let is = |name: &str, wanted: &str| var(name).is_ok_and(|value| value == wanted);
    let is_static = var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    let is_glibc = is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") && !is_static;
    if is_glibc && is("CARGO_CFG_TARGET_ARCH", "x86_64") && is("PROFILE", "release") && !is("SKILLWAY_PIE", "1") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
