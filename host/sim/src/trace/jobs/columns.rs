//! Which column of a table holds which field.

use std::collections::BTreeMap;

use loomyard_experiments::metric::listed;

use super::fields::{ColumnChoice, FIELDS, Field, Per, key};
use super::slurm;
use super::units::{self, Unit};
use crate::trace::table::Header;
use crate::workload::{Invalid, require};

pub struct Column {
    pub index: usize,
    /// As the file has it.
    pub title: String,
    pub unit: Option<Unit>,
    pub per: Per,
}

pub struct Columns {
    taken: BTreeMap<Field, Column>,
    unused: Vec<String>,
    /// Whether `sacct` wrote the table, so that its conventions hold.
    pub of_slurm: bool,
    /// The place of a column of job IDs, even one that is not used.
    pub id: Option<usize>,
    /// Whether a comma can be the decimal mark, and a point a thousands separator.
    pub decimal_comma: bool,
}

/// How many fields a row of headers names.
pub fn fields_named(header: &Header, choices: &[ColumnChoice]) -> usize {
    FIELDS.iter().filter(|(field, ..)| names(header, *field, choices)).count()
}

pub fn names(header: &Header, field: Field, choices: &[ColumnChoice]) -> bool {
    let is_chosen = |title: &str| choices.iter().any(|own| own.field == field && own.is_for(title));
    header.titles().iter().any(|title| is_chosen(title) || field.spelt_by(title).is_some())
}

impl ColumnChoice {
    fn is_for(&self, title: &str) -> bool {
        !self.header.is_empty() && !title.is_empty() && key(title) == key(&self.header)
    }

    fn column(&self, titles: &[String]) -> Result<Column, Invalid> {
        let Self { field, header, unit } = self;
        let found = Vec::from_iter((0..titles.len()).filter(|index| self.is_for(&titles[*index])));
        require!(found.len() < 2, "two columns are called `{header}`. Remove one");
        let index = *found.first().ok_or_else(|| {
            let titles = quoted(titles);
            Invalid(format!(
                "no column is called `{header}`. Give --column {field}= one of {titles}"
            ))
        })?;
        let title = titles[index].to_lowercase();
        let last_word =
            title.rsplit(|letter: char| !letter.is_alphanumeric()).find(|word| !word.is_empty());
        let unit = unit
            .or_else(|| field.spelt_by(&title)?.1)
            .or_else(|| units::named(*field, last_word.filter(|word| *word != title)?));
        Ok(Column {
            index,
            title: titles[index].clone(),
            unit,
            per: field.without_per(&key(&title)).1,
        })
    }
}

impl Columns {
    pub fn new(header: &Header, choices: &[ColumnChoice]) -> Result<Self, Invalid> {
        let titles = header.titles();
        let mut taken = BTreeMap::new();
        for choice in choices.iter().filter(|choice| !choice.header.is_empty()) {
            let earlier = taken.insert(choice.field, choice.column(titles)?);
            require!(earlier.is_none(), "--column names `{}` twice. Give it once", choice.field);
        }
        let is_free =
            |taken: &BTreeMap<Field, Column>, index| taken.values().all(|own| own.index != index);
        for (field, ..) in FIELDS {
            if choices.iter().all(|choice| choice.field != field) {
                let free = titles.iter().enumerate().filter(|(index, _)| is_free(&taken, *index));
                let best = best_spelt(field, free)?;
                taken.extend(best.map(|column| (field, column)));
            }
        }
        let (of_slurm, id) = (slurm::wrote(header), slurm::id_column(titles));
        if let Some(limit) =
            taken.get_mut(&Field::Estimate).filter(|own| key(&own.title) == "timelimitraw")
        {
            limit.unit.get_or_insert(units::MINUTES);
        }
        let unused = (0..titles.len()).filter(|index| is_free(&taken, *index));
        let unused =
            unused.map(|index| titles[index].clone()).filter(|title| !title.is_empty()).collect();
        let columns =
            Self { taken, unused, of_slurm, id, decimal_comma: header.separator() == b';' };
        columns.check_needed().map(|()| columns)
    }

    pub fn get(&self, field: Field) -> Option<&Column> {
        self.taken.get(&field)
    }

    pub fn has(&self, field: Field) -> bool {
        self.taken.contains_key(&field)
    }

    fn check_needed(&self) -> Result<(), Invalid> {
        let (field, what) = if !self.has(Field::Submit) && !self.has(Field::Start) {
            (Field::Submit, "when each job was submitted")
        } else if !self.has(Field::Duration) && !self.has(Field::End) {
            (Field::Duration, "how long each job ran, or when it ended")
        } else {
            return Ok(());
        };
        let remedy = match &self.unused[..] {
            _ if self.of_slurm => {
                "Give sacct --format=JobID,User,Partition,Submit,Start,Elapsed,AllocTRES".into()
            }
            [] => format!("Add a column `{field}`"),
            unused => format!("If it is one of {}, give --column {field}=HEADER", quoted(unused)),
        };
        Err(Invalid(format!(
            "this is a table of jobs, but no column clearly says {what}. {remedy}"
        )))
    }

    /// Which column was taken for what. `unit_of` says how a column without a unit was read.
    pub fn describe(&self, unit_of: impl Fn(Field) -> Option<Unit>) -> Vec<String> {
        let parts = self.taken.iter().map(|(field, Column { title, unit, per, .. })| {
            let unit = unit.or_else(|| unit_of(*field)).map(|unit| format!(" ({})", unit.name()));
            let per = match per {
                Per::Job => "",
                Per::Node => " of each node",
                Per::Cpu => " of each CPU",
                Per::Gpu => " of each GPU",
            };
            format!("`{title}` for {field}{per}{}", unit.unwrap_or_default())
        });
        let mut sentences =
            vec![format!("The table's columns were taken as: {}.", listed(&Vec::from_iter(parts)))];
        if !self.unused.is_empty() {
            let unused = quoted(&self.unused);
            sentences.push(format!(
                "These columns were not used: {unused}. --column FIELD=HEADER takes one."
            ));
        }
        sentences
    }
}

fn best_spelt<'a>(
    field: Field,
    titles: impl Iterator<Item = (usize, &'a String)>,
) -> Result<Option<Column>, Invalid> {
    let mut found = Vec::from_iter(titles.filter_map(|(index, title)| {
        let (rank, unit, per) = field.spelt_by(title)?;
        Some(((per != Per::Job, rank), Column { index, title: title.clone(), unit, per }))
    }));
    found.sort_by_key(|(rank, _)| *rank);
    if let [(best, one), (next, other), ..] = &found[..] {
        let (one, other) = (&one.title, &other.title);
        require!(key(one) != key(other), "two columns are called `{one}`. Remove one");
        require!(
            best != next,
            "`{one}` and `{other}` could each be the {field} column. Choose, as in --column '{field}={one}'"
        );
    }
    Ok(found.into_iter().next().map(|(_, column)| column))
}

fn quoted(titles: &[String]) -> String {
    Vec::from_iter(titles.iter().map(|title| format!("`{title}`"))).join(", ")
}
