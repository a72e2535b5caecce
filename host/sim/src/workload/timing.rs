//! The order of an app's stages, for records that give only their times.

use loomyard_core::Millis;

use super::Stage;

/// A stage as it really ran.
pub struct Recorded {
    /// Its tasks, and what they need.
    pub stage: Stage,
    /// When it was asked for.
    pub asked_ms: Millis,
    /// When its last task ended.
    pub ended_ms: Millis,
}

/// Infers the stages' dependencies from their recorded times. Each stage follows the one that ended
/// last before it was asked for, after the same gap, so a faster or slower replay moves later
/// stages with it. The stages must be in the order in which they were asked for.
pub fn link_by_times(recorded: Vec<Recorded>, submit_ms: Millis) -> Vec<Stage> {
    let mut ends = std::collections::BTreeSet::new();
    let link = |(index, Recorded { mut stage, asked_ms, ended_ms })| {
        let before = ends.range(..=(asked_ms, index)).next_back().copied();
        stage.delay_ms = asked_ms.saturating_sub(before.map_or(submit_ms, |(end, _)| end));
        stage.after.extend(before.map(|(_, index)| index));
        stage.after.sort_unstable();
        stage.after.dedup();
        ends.insert((ended_ms, index));
        stage
    };
    recorded.into_iter().enumerate().map(link).collect()
}
