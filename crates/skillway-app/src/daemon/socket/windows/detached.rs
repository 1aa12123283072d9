//! Starting a process that inherits none of our handles.
//!
//! The standard library lets a child inherit every handle that can be inherited (rust-lang/rust#54760). The daemon would
//! then hold our caller's pipe open, and `skillway call … | more` would not end. So this calls `CreateProcessW` itself.
#![expect(unsafe_code, reason = "`CommandExt::inherit_handles` is not stable yet")]

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::process::Command;
use std::ptr::null;

use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_UNICODE_ENVIRONMENT, CreateProcessW, PROCESS_INFORMATION,
    STARTF_USESTDHANDLES, STARTUPINFOW, WaitForSingleObject,
};

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;

pub(super) struct Detached(OwnedHandle);

fn terminated(text: &OsStr) -> Vec<u16> {
    text.encode_wide().chain([0]).collect()
}

/// The program and its arguments must hold no quote, which a path cannot. Only the backslashes before a closing quote
/// then have to be doubled.
fn command_line(command: &Command) -> Vec<u16> {
    let mut line = Vec::new();
    for word in [command.get_program()].into_iter().chain(command.get_args()) {
        line.push(QUOTE);
        line.extend(word.encode_wide());
        let backslashes = line.iter().rev().take_while(|unit| **unit == BACKSLASH).count();
        line.extend([BACKSLASH].repeat(backslashes));
        line.extend([QUOTE, u16::from(b' ')]);
    }
    line.push(0);
    line
}

/// Only the variables that `command` sets. A block ends in two zeros, even if it is empty.
fn environment_block(command: &Command) -> Vec<u16> {
    let pairs =
        command.get_envs().filter_map(|(name, value)| Some([name, OsStr::new("="), value?].join(OsStr::new(""))));
    pairs.flat_map(|pair| terminated(&pair)).chain([0, 0]).collect()
}

impl Detached {
    /// Starts `command` with a hidden console of its own, which its children share, so that they open no window.
    pub fn spawn(command: &Command) -> io::Result<Self> {
        let program = terminated(command.get_program());
        let mut line = command_line(command);
        let environment = environment_block(command);
        let folder = command.get_current_dir().map(|folder| terminated(folder.as_os_str()));
        // With this flag its standard handles are null. Without it, they could be copies of ours.
        let startup = STARTUPINFOW {
            cb: size_of::<STARTUPINFOW>() as u32,
            dwFlags: STARTF_USESTDHANDLES,
            ..STARTUPINFOW::default()
        };
        let mut started = PROCESS_INFORMATION::default();
        // SAFETY: Each buffer is terminated and outlives the call. After a success, the two handles are ours to close.
        unsafe {
            let is_started = CreateProcessW(
                program.as_ptr(),
                line.as_mut_ptr(),
                null(),
                null(),
                false.into(),
                CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW | CREATE_UNICODE_ENVIRONMENT,
                environment.as_ptr().cast(),
                folder.as_ref().map_or(null(), Vec::as_ptr),
                &startup,
                &mut started,
            );
            if is_started == 0 {
                return Err(io::Error::last_os_error());
            }
            drop(OwnedHandle::from_raw_handle(started.hThread));
            Ok(Self(OwnedHandle::from_raw_handle(started.hProcess)))
        }
    }

    pub fn has_exited(&self) -> bool {
        // SAFETY: The handle is open for as long as `self` lives.
        unsafe { WaitForSingleObject(self.0.as_raw_handle(), 0) != WAIT_TIMEOUT }
    }
}
