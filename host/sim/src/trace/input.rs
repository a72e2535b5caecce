//! From a path to a stream of UTF-8.

use std::borrow::Cow;
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;
use std::rc::Rc;

use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use json_comments::StripComments;

use super::{Failure, Problem};

/// How much of a file is looked at to recognise its format.
const HEAD_BYTES: u64 = 256 << 10;

/// An open file, decompressed, whose start can be looked at before it is read.
pub(super) struct Input {
    head: Vec<u8>,
    rest: Box<dyn Read>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let bytes = decompress(path).map_err(Problem::Unreadable)?;
        let mut text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let mut head = Vec::new();
        if let Err(error) = text.by_ref().take(HEAD_BYTES).read_to_end(&mut head) {
            return Err(Problem::reading(error).at(head.split(|b| *b == b'\n').count() as u64));
        }
        Ok(Self { head, rest: Box::new(text) })
    }

    pub fn head(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.head)
    }

    /// With spaces in place of any comments in the JSON.
    pub fn without_comments(self) -> Self {
        let text = BufReader::new(Cursor::new(self.head).chain(self.rest));
        Self { head: Vec::new(), rest: Box::new(StripComments::new(text)) }
    }

    /// The whole text, which fails once `limit` bytes pass without a call to [`Meter::restart`].
    pub fn metered(self, limit: u64) -> (impl Read, Meter) {
        let meter = Meter::default();
        let text = Cursor::new(self.head).chain(self.rest);
        (Metered { text, limit, meter: meter.clone() }, meter)
    }
}

/// The file is opened once and never rewound, so that a pipe will do.
fn decompress(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = File::open(path)?;
    let mut magic = Vec::new();
    file.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(file);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
        // A frame, or the skippable frame that parallel compressors put first.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::new(whole)?)
        }
        _ => Box::new(whole),
    })
}

/// Counts the bytes of the current record, give or take the parser's buffer.
#[derive(Clone, Default)]
pub(super) struct Meter(Rc<Cell<u64>>);

impl Meter {
    pub fn restart(&self) {
        self.0.set(0);
    }
}

struct Metered<R> {
    text: R,
    limit: u64,
    meter: Meter,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let used = self.meter.0.get();
        if used > self.limit {
            return Err(io::Error::other(Problem::TooLong(ByteSize(self.limit))));
        }
        let count = self.text.read(buffer)?;
        self.meter.0.set(used + count as u64);
        Ok(count)
    }
}
