//! What a search found, and how, in words.

use loomyard_experiments::metric::{Metric, Unit, Verdict, count, counted, subjects};

use super::{HeldOut, HoldOut, Outcome, Range, Trial, TuneOptions, Tuning, WholeTrace};
use crate::Setup;

pub fn status(start: &Trial, best: &Trial, metric: &Metric) -> String {
    let [start, best] = [start, best].map(|trial| metric.unit.show(trial.mean.unwrap_or(0.0)));
    format!("{} {start}, best {best}", metric.title)
}

pub fn unclear_breach(reason: &str) -> String {
    format!("On what was held out, {reason} on average, though that could be chance.")
}

pub fn on_whole_trace(reason: &str) -> String {
    format!("In one replay of the whole trace, {reason}.")
}

pub fn start_fails(failure: &str) -> String {
    format!("The start cannot be measured on the whole trace: {failure}.")
}

pub fn backlog(stretches_ms: f64, whole_ms: f64) -> String {
    let [stretches, whole] = [stretches_ms, whole_ms].map(|ms| Unit::Millis.show(ms));
    format!(
        "At the start, the mean app takes {stretches} in the held-out stretches and {whole} in the \
         whole trace, so the stretches miss much of its backlog. Add --warm-up, or give --hold-out \
         seeds with --jitter 0.1."
    )
}

fn parts(test: &HeldOut) -> String {
    let noun = if test.by == HoldOut::Time { "stretches of the trace" } else { "seeds" };
    format!("{} {noun} that the search never saw", test.parts)
}

pub fn headline(tuning: &Tuning, metric: &Metric) -> String {
    let (test, Metric { title, unit, .. }) = (&tuning.held_out, metric);
    if let Some(reason) = &test.ruled_out {
        return format!("The best settings are ruled out: when they are tested, {reason}.");
    }
    let Some((change, after)) = test.change.as_ref().zip(test.after) else {
        let trials = counted(tuning.trials.len() as u64, "trial");
        return format!("No gain was found: in {trials}, nothing beat the start on {title}.");
    };
    let [before, after] = [test.before, after].map(|figure| unit.show(figure));
    let figures = format!("On {}, {title} goes from {before} to {after}.", parts(test));
    let whole = test.whole_trace.map(|WholeTrace { before, after }| {
        let [before, after] = [before, after].map(|figure| unit.show(figure));
        format!(" In one replay of the whole trace, it goes from {before} to {after}.")
    });
    let verdict = match tuning.outcome {
        Outcome::Gain => "The best settings are a clear gain.",
        Outcome::Unproven if test.repeats() => {
            "The best settings could not be tested, because every seed gives the same result."
        }
        Outcome::Unproven if change.verdict == Verdict::Better => {
            "No gain is proven, because the whole trace does not bear it out."
        }
        Outcome::Unproven => "No gain is proven, because the change could be chance.",
        _ if change.verdict == Verdict::Negligible => "No gain was found that is worth having.",
        _ => "No gain was found.",
    };
    format!("{verdict} {figures}{}{}", whole.unwrap_or_default(), harm(tuning).unwrap_or_default())
}

/// What a gain is paid for with.
fn harm(tuning: &Tuning) -> Option<String> {
    let test = tuning.held_out.comparison.as_ref().filter(|_| tuning.outcome == Outcome::Gain)?;
    let differences = test.differences.iter().filter(|own| own.arm == 1);
    let verdicts = Vec::from_iter(differences.map(|own| (&*own.metric, own.verdict)));
    Some(format!(" They are worse on {}.", subjects(&verdicts, Verdict::Worse)?))
}

pub fn warnings(tuning: &Tuning) -> Vec<String> {
    let Tuning { trials, start, best, .. } = tuning;
    let all = counted(trials.len() as u64, "trial");
    let ruled_out = Vec::from_iter(trials.iter().filter_map(|trial| trial.ruled_out.as_ref()));
    let is_flat = !trials.is_empty() && trials.iter().all(|trial| trial.mean == start.mean);
    let general = [
        tuning.interrupted.then(|| format!("The search was interrupted after {all}.")),
        ruled_out.first().map(|reason| {
            let some = count(ruled_out.len() as u64);
            format!("The search ruled out {some} of {all}. In the first of those, {reason}.")
        }),
        is_flat.then(|| {
            "Every trial gave the same figure, so these settings do not bear on it here. The \
             cluster may be too idle, or the feature that they control may be off."
                .into()
        }),
        tuning.held_out.repeats().then(|| {
            "The gain may be an accident of this trace's timing. Add --jitter 0.1 to vary how long \
             tasks take, or give a longer trace."
                .into()
        }),
    ];
    let at_end = tuning.ranges.iter().zip(&best.values).filter_map(|(range, value)| {
        let value = value.filter(|_| tuning.outcome == Outcome::Gain && *value != range.start)?;
        // Few settings can go below 0, or below 1 if they count something.
        let is_least = value == 0.0 || range.whole && value == 1.0;
        (value == range.high || value == range.low && !is_least).then(|| {
            format!("The best `{}` is at an end of its range, so try a wider one.", range.key)
        })
    });
    general.into_iter().flatten().chain(at_end).collect()
}

pub fn method(tuning: &Tuning, setup: &Setup<'_>, options: &TuneOptions) -> Vec<String> {
    let HeldOut { by, parts, .. } = tuning.held_out;
    let division = match by {
        HoldOut::Time => format!(
            "The trace was cut into {} stretches of time, with about as many apps in each. The \
             search saw every second one, and the others were held out. Each was replayed alone, {}.",
            2 * parts,
            match setup.settings.warm_up_ms {
                0 => "from an empty cluster",
                _ => "after a warm-up with the apps that came before it",
            }
        ),
        HoldOut::Seeds => format!(
            "The search saw the whole trace under {parts} seeds, and {parts} other seeds were held \
             out. The result therefore holds for this trace, and says nothing of another day's work."
        ),
    };
    let done = tuning.trials.len();
    let (all, random) = (counted(done as u64, "trial"), options.random_trials.min(done));
    let search = match done < options.trials && !tuning.interrupted {
        true => format!("The search ended after {all}, because the ranges hold no other values."),
        false if random == done => {
            format!("The search made {all} with seed {}, all drawn at random.", options.seed)
        }
        false => format!(
            "The search made {all} with seed {}. It drew {random} at random, and chose the others \
             from the results so far (TPE).",
            options.seed
        ),
    };
    let test = tuning.held_out.comparison.as_ref().map(|_| {
        "Only the best trial was tested. The intervals of its metric and of any guardrail's each \
         hold with 95% confidence (paired t). The others are widened to hold together (Bonferroni)."
            .into()
    });
    [division, search].into_iter().chain(test).collect()
}

impl Tuning {
    /// A row of headings, and then each setting's range, start and best value.
    pub fn settings_table(&self) -> Vec<[String; 4]> {
        let show = |value: Option<f64>| value.map_or("unset".into(), |value| value.to_string());
        let row = |(range, best): (&Range, &Option<f64>)| {
            let ends = format!("{}..{}", range.low, range.high);
            [range.key.clone(), ends, show(range.start), show(*best)]
        };
        let headings = ["Setting", "Range", "Start", "Best"].map(String::from);
        [headings].into_iter().chain(self.ranges.iter().zip(&self.best.values).map(row)).collect()
    }
}
