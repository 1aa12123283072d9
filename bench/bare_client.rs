//! The least that a shell call can cost: send one line over a Unix socket, print the answer.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

fn main() -> std::io::Result<()> {
    let (mut args, mut answer) = (std::env::args().skip(1), String::new());
    let mut socket = UnixStream::connect(args.next().unwrap_or_default())?;
    socket.write_all(format!("{}\n", args.next().unwrap_or_default()).as_bytes())?;
    BufReader::new(socket).read_line(&mut answer)?;
    std::io::stdout().write_all(answer.as_bytes())
}
