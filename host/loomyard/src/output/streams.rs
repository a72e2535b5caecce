//! Streams whose reader may leave early, as `head` does.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// Discards what is written once the reader has gone, so that the command still does the rest of
/// its work and ends with its own status.
pub struct IgnoreClosed<W>(pub W);

fn unless_closed<T>(result: io::Result<T>, discarded: T) -> io::Result<T> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) =>
        {
            Ok(discarded)
        }
        other => other,
    }
}

impl<W: Write> Write for IgnoreClosed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

pub fn stdout() -> impl Write {
    IgnoreClosed(io::stdout().lock())
}

/// Writes a line to standard error. `eprintln!` would panic if that failed.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
