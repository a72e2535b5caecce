//! What Slurm writes in its own way: job steps, and lists of resources.

use super::cell::Cell;
use super::fields::{Field, key};
use crate::trace::table::Header;

/// Headers that only `sacct` has, as keys.
const OWN_HEADERS: &str = "jobidraw elapsedraw alloccpus alloctres reqtres reqmem timelimitraw";
/// Headers that other programs have too, as `sacct` spells them.
const SHARED_HEADERS: [&str; 4] = ["JobID", "Elapsed", "Timelimit", "Partition"];
const NAMED_STEPS: [&str; 3] = ["batch", "extern", "interactive"];

/// Whether the table came from `sacct`, even by way of a spreadsheet.
pub fn wrote(header: &Header) -> bool {
    let titles = header.titles();
    let is_barred = header.separator() == b'|';
    let has_own = titles.iter().any(|title| OWN_HEADERS.split(' ').any(|own| own == key(title)));
    let has = |own: &str| titles.iter().any(|title| title == own);
    match is_barred {
        true => has_own || SHARED_HEADERS.into_iter().any(has),
        false => id_column(titles).is_some() && (has_own || has("JobID") && has("Elapsed")),
    }
}

/// The column that tells steps from jobs, whichever one names them.
pub fn id_column(titles: &[String]) -> Option<usize> {
    titles.iter().position(|title| ["jobid", "jobidraw"].contains(&&*key(title)))
}

pub fn names_a_step(name: &str) -> bool {
    NAMED_STEPS.iter().any(|own| own.eq_ignore_ascii_case(name))
}

/// The job and the step, of an ID such as `123.batch`, `123.0` or `123_7.extern`.
pub fn job_and_step(id: &str) -> Option<(&str, &str)> {
    let is_number = |text: &str| text.starts_with(|first: char| first.is_ascii_digit());
    let parts = id.split_once('.');
    parts.filter(|(job, step)| is_number(job) && (is_number(step) || names_a_step(step)))
}

/// The entries for one resource in a list such as `cpu=4,mem=16G,gres/gpu=1`: its total, or else
/// one for each model.
pub fn entries<'a>(tres: Cell<'a>, field: Field, name: &str) -> Vec<Cell<'a>> {
    let all = || tres.text.split(',').filter_map(|entry| entry.trim().split_once('='));
    let total = all().find(|(key, _)| key.eq_ignore_ascii_case(name));
    let is_model = |key: &str| {
        total.is_none()
            && key.split_once(':').is_some_and(|(kind, _)| kind.eq_ignore_ascii_case(name))
    };
    let found = total.into_iter().chain(all().filter(|(key, _)| is_model(key)));
    found.map(|(_, text)| Cell { text, field, ..tres }).collect()
}

/// The GPUs in a list such as `gpu:a100:2(IDX:0-1),gpu:v100`, if it names any.
pub fn gpus_in_gres(text: &str) -> Option<f64> {
    let gpus = text.split(',').filter_map(|entry| {
        let entry = entry.split('(').next()?.trim();
        let mut parts = entry.split([':', '/', '=']).skip_while(|part| *part == "gres");
        let count = |text: &str| text.parse().ok().filter(|count| (0.0..1e12).contains(count));
        (parts.next()? == "gpu").then(|| parts.last().and_then(count).unwrap_or(1.0))
    });
    gpus.reduce(|sum, count| sum + count)
}
