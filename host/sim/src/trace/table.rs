//! Tables with a header row, as programs and spreadsheets save them.

use std::io::{self, BufRead, BufReader, Read};

use csv::{ByteRecord, ReaderBuilder, Trim};

use super::{Failure, Input, Problem};
use crate::limits;
use crate::workload::{Invalid, require};

const SEPARATORS: [u8; 4] = *b"\t;,|";
/// How far down the header is looked for, below titles and comments.
const HEADER_LINES: usize = 100;
/// A line of prose seldom has this many separators in it.
const WIDER_THAN_TITLES: usize = 5;
/// What spreadsheets call a row of sums, as [`column_name`] spells it.
const TOTALS: [&str; 5] = ["total", "totals", "subtotal", "grand_total", "sum"];

/// Where a table starts, and what its columns are.
pub(super) struct Header {
    line: u64,
    separator: u8,
    columns: Vec<String>,
    /// The same, as the file spells them.
    titles: Vec<String>,
}

/// One row with something in it.
pub(super) struct Row<'a> {
    pub line: u64,
    header: &'a Header,
    cells: &'a ByteRecord,
}

impl Header {
    /// The first line that has two or more of the `known` columns.
    pub fn find(head: &str, known: &[&str]) -> Option<Self> {
        first_rows(head).find(|header| known.iter().filter(|name| header.has(name)).count() >= 2)
    }

    /// For a table with no header: these columns, and any further ones that its first row has. That
    /// row is the first that is mostly numbers.
    pub fn assume(head: &str, columns: &[&str]) -> Option<Self> {
        let is_row =
            |row: &Self| row.width() >= columns.len() - 1 && 2 * row.numbers() >= columns.len();
        let first = first_rows(head).find(is_row)?;
        let further = (columns.len()..first.columns.len()).map(|index| {
            if index < first.width() { format!("column {}", index + 1) } else { String::new() }
        });
        let columns = Vec::from_iter(columns.iter().map(|name| (*name).into()).chain(further));
        Some(Self {
            line: first.line - 1,
            separator: first.separator,
            titles: columns.clone(),
            columns,
        })
    }

    /// Finds a header whose names are unknown, as a row of words above an equally wide row that has
    /// numbers.
    pub fn above_rows(head: &str) -> Option<Self> {
        let rows = Vec::from_iter(first_rows(head).filter(|row| row.width() > 1));
        let has_header = |first: usize| {
            let Self { separator, .. } = rows[first];
            let above = rows[..first].iter().rposition(|row| row.separator == separator)?;
            let is_wide = rows[above].width() >= rows[first].width().min(WIDER_THAN_TITLES);
            (is_wide && rows[first].numbers() > 1 && rows[above].numbers() <= 1).then_some(above)
        };
        let header = (0..rows.len()).find_map(has_header)?;
        rows.into_iter().nth(header)
    }

    fn numbers(&self) -> usize {
        self.columns
            .iter()
            .filter(|cell| cell.starts_with(|first: char| first.is_ascii_digit()))
            .count()
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn separator(&self) -> u8 {
        self.separator
    }

    pub fn titles(&self) -> &[String] {
        &self.titles
    }

    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|name| name == column)
    }

    /// Checks that the `needed` columns are there, and that none that is read is there twice.
    pub fn check(&self, needed: &[&str], read: &[&str]) -> Result<(), Failure> {
        if let Some(missing) = needed.iter().find(|name| !self.has(name)) {
            let needed = needed.join(", ");
            let cause = format!("the header has no column `{missing}`. It needs {needed}");
            return Err(Invalid(cause).at(self.line));
        }
        let count = |name: &str| self.columns.iter().filter(|column| *column == name).count();
        match read.iter().find(|name| count(name) > 1) {
            Some(name) => {
                Err(Invalid(format!("two columns are called `{name}`. Remove one")).at(self.line))
            }
            None => Ok(()),
        }
    }

    /// Hands each row below the header to `take`, apart from empty ones and repeats of the header.
    pub fn for_each_row(
        &self,
        input: Input,
        mut take: impl FnMut(&Row<'_>) -> Result<(), Invalid>,
    ) -> Result<(), Failure> {
        let (text, meter) = input.metered(limits::ROW_BYTES);
        let mut lines = Lines::new(BufReader::new(text));
        // Titles are not parsed, since a stray quote in one would swallow the header.
        let mut skipped = [0; 1024];
        while lines.line < self.line || !lines.ended {
            match lines.read(&mut skipped) {
                Ok(0) => return Ok(()),
                Ok(_) => {}
                Err(error) => return Err(Problem::reading(error).at(lines.line)),
            }
        }
        let mut rows = reader(lines, self.separator);
        let mut cells = ByteRecord::new();
        loop {
            meter.restart();
            let more = rows.read_byte_record(&mut cells);
            let Lines { line, ended, .. } = *rows.get_ref();
            if !more.map_err(|error| reading(error).at(line))? {
                return Ok(());
            }
            if cells.iter().all(<[u8]>::is_empty) || self.is_repeated_by(&cells) {
                continue;
            }
            if !ended && cells.len() < self.width() {
                return Err(Problem::CutOff.at(line));
            }
            let row = Row { line, header: self, cells: &cells };
            row.check_shape().and_then(|()| take(&row)).map_err(|invalid| invalid.at(line))?;
        }
    }

    /// The number of columns, without any unnamed ones at the end.
    fn width(&self) -> usize {
        self.columns.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }

    fn is_repeated_by(&self, cells: &ByteRecord) -> bool {
        cells.len() >= self.width()
            && cells.iter().zip(&self.columns).all(|(cell, name)| column_name(cell) == *name)
    }
}

impl Row<'_> {
    fn check_shape(&self) -> Result<(), Invalid> {
        let (cells, columns) = (self.cells.len(), self.header.width());
        require!(
            !self.cells.as_slice().contains(&b'\n'),
            "a cell that ends here runs over several lines. Close the quote that opens it"
        );
        // Even an empty extra cell is refused, because an unquoted `8,000` splits in two and shifts
        // the later cells along.
        require!(
            (columns..=self.header.columns.len()).contains(&cells)
                && self.cells.iter().skip(columns).all(<[u8]>::is_empty),
            "the table has {columns} columns and this row has {cells}. Give every row each \
             column, and remove any notes below its start"
        );
        let first = self.cells.iter().find(|cell| !cell.is_empty()).map(column_name);
        require!(
            !first.is_some_and(|name| TOTALS.contains(&name.trim_end_matches(':'))),
            "this is a row of totals, which would count everything twice. Remove it"
        );
        Ok(())
    }

    /// The cell's text, which is empty if the column is absent.
    pub fn text(&self, column: &str) -> Result<&str, Invalid> {
        let index = self.header.columns.iter().position(|name| name == column);
        index.map_or(Ok(""), |index| self.text_at(index))
    }

    pub fn text_at(&self, index: usize) -> Result<&str, Invalid> {
        let text = str::from_utf8(self.cells.get(index).unwrap_or_default());
        let column = &self.header.titles[index];
        text.map(str::trim)
            .map_err(|_| Invalid(format!("`{column}` is not UTF-8. Save it as that")))
    }

    /// A whole number up to `limit`, or `None` for an empty cell.
    pub fn optional_number(&self, column: &str, limit: u64) -> Result<Option<u64>, Invalid> {
        let text = self.text(column)?;
        if text.is_empty() {
            return Ok(None);
        }
        let number = whole_number(text).filter(|number| *number <= limit);
        number.map(Some).ok_or_else(|| {
            Invalid(format!(
                "`{column}` is `{text}`. Give a whole number from 0 to {limit}, in plain digits"
            ))
        })
    }

    pub fn number(&self, column: &str, limit: u64) -> Result<u64, Invalid> {
        let number = self.optional_number(column, limit)?;
        number.ok_or_else(|| {
            Invalid(format!("`{column}` is empty. Give a number, or remove the row"))
        })
    }
}

/// Each of the first lines, under each separator, as if it were the header.
pub(super) fn first_rows(head: &str) -> impl Iterator<Item = Header> {
    let lines = head.split("\r\n").flat_map(|line| line.split(['\n', '\r']));
    lines.take(HEADER_LINES).zip(1..).flat_map(|(text, line)| {
        // A reader is costly to set up, and those for absent separators would all give one cell.
        let occurs = move |separator: &u8| text.as_bytes().contains(separator);
        let tried =
            SEPARATORS.into_iter().filter(move |own| occurs(own) || !SEPARATORS.iter().any(occurs));
        tried.filter_map(move |separator| {
            let cells = reader(text.as_bytes(), separator).into_byte_records().next()?.ok()?;
            let titles =
                cells.iter().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect();
            Some(Header {
                line,
                separator,
                columns: cells.iter().map(column_name).collect(),
                titles,
            })
        })
    })
}

/// Reads a whole number. Data frames write 12 as 12.0 and 100000 as 1e+05, so those are accepted.
/// 12.000 is not, because it could mean twelve thousand.
fn whole_number(text: &str) -> Option<u64> {
    if text.contains(['e', 'E']) {
        let number = text.parse::<f64>().ok().filter(|n| *n >= 0.0 && n.fract() == 0.0);
        return number.map(|number| number as u64);
    }
    [".0", ".00"].iter().find_map(|end| text.strip_suffix(end)).unwrap_or(text).parse().ok()
}

fn reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    builder.from_reader(text)
}

fn reading(error: csv::Error) -> Problem {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => Problem::reading(error),
        other => Problem::Damaged(io::Error::other(format!("{other:?}"))),
    }
}

fn column_name(cell: &[u8]) -> String {
    String::from_utf8_lossy(cell).trim().to_lowercase().replace([' ', '-'], "_")
}

/// Feeds the parser one line at a time, to know which line it is on. Its own positions are
/// wrong after empty lines and under CRLF.
pub(super) struct Lines<R> {
    text: R,
    line: u64,
    /// Whether that line's end has been read.
    ended: bool,
    after_cr: bool,
}

impl<R> Lines<R> {
    pub fn new(text: R) -> Self {
        Self { text, line: 0, ended: true, after_cr: false }
    }

    /// The line that was last read from, counted from 1.
    pub fn line(&self) -> u64 {
        self.line
    }
}

impl<R: BufRead> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ready = self.text.fill_buf()?;
        let ready = &ready[..ready.len().min(buffer.len())];
        let end = ready.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let part = &ready[..end.map_or(ready.len(), |end| end + 1)];
        let count = part.len();
        if count > 0 {
            let ends_crlf = self.after_cr && part == b"\n";
            self.line += u64::from(self.ended && !ends_crlf);
            (self.ended, self.after_cr) = (end.is_some(), part.ends_with(b"\r"));
        }
        buffer[..count].copy_from_slice(part);
        self.text.consume(count);
        Ok(count)
    }
}
