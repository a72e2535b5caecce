//! Line charts, laid out for the page's SVG.

use loomyard_experiments::metric::Unit;

/// The plot's corners, in a picture of 480 by 250.
pub const LEFT: f64 = 58.0;
pub const RIGHT: f64 = 462.0;
pub const TOP: f64 = 10.0;
pub const BOTTOM: f64 = 205.0;

pub struct Chart {
    pub title: String,
    pub x_title: &'static str,
    /// Where each is, and its label.
    pub x_ticks: Vec<(f64, String)>,
    pub y_ticks: Vec<(f64, String)>,
    /// The `points` of a polyline, for each arm.
    pub lines: Vec<String>,
}

impl Chart {
    /// Both axes start at zero. None if there is nothing to draw.
    pub fn new(
        (title, y_unit): (String, Unit),
        (x_title, x_unit): (&'static str, Unit),
        series: &[Vec<(f64, f64)>],
    ) -> Option<Self> {
        let most =
            |part: fn(&(f64, f64)) -> f64| series.iter().flatten().map(part).fold(0.0, f64::max);
        let (x_most, y_most) = (most(|point| point.0), most(|point| point.1));
        if x_most == 0.0 || y_most == 0.0 {
            return None;
        }
        let (x_step, y_step) = (step(x_most, x_unit), step(y_most, y_unit));
        let y_most = (y_most / y_step - 1e-9).ceil() * y_step;
        let x = |value: f64| tenths(LEFT + (RIGHT - LEFT) * value / x_most);
        let y = |value: f64| tenths(BOTTOM - (BOTTOM - TOP) * value / y_most);
        let ticks = |step: f64, most: f64, unit: Unit, place: &dyn Fn(f64) -> f64| {
            let values =
                (0..).map(|index| f64::from(index) * step).take_while(|at| *at <= most * 1.0001);
            values.map(|at| (place(at), label(at, most, unit))).collect()
        };
        let line = |points: &Vec<(f64, f64)>| {
            points.iter().map(|point| format!("{},{} ", x(point.0), y(point.1))).collect()
        };
        Some(Self {
            title,
            x_title,
            x_ticks: ticks(x_step, x_most, x_unit, &x),
            y_ticks: ticks(y_step, y_most, y_unit, &y),
            lines: series.iter().map(line).collect(),
        })
    }
}

fn tenths(value: f64) -> f64 {
    (10.0 * value).round() / 10.0
}

/// What the labels of an axis count in.
fn base(most: f64, unit: Unit) -> (f64, &'static str) {
    match (unit, most) {
        (Unit::Millis, ..2000.0) => (1.0, " ms"),
        (Unit::Millis, ..600_000.0) => (1000.0, " s"),
        (Unit::Millis, ..36_000_000.0) => (60_000.0, " min"),
        (Unit::Millis, _) => (3_600_000.0, " h"),
        (Unit::Percent, _) => (1.0, "%"),
        _ => (1.0, ""),
    }
}

/// A round step that gives at most six ticks.
fn step(most: f64, unit: Unit) -> f64 {
    let decade =
        base(most, unit).0 * 10_f64.powf((most / base(most, unit).0 / 5.0).log10().floor());
    let steps = [1.0, 2.0, 5.0].map(|factor| factor * decade).into_iter();
    steps.into_iter().find(|step| most / step <= 5.0001).unwrap_or(10.0 * decade)
}

fn label(value: f64, most: f64, unit: Unit) -> String {
    let (base, suffix) = base(most, unit);
    format!("{}{suffix}", (value / base * 1e6).round() / 1e6)
}
