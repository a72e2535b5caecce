//! Stages whose tasks start together.

use loomyard_core::{Execution, GangSpec, Locality};

use super::{App, Invalid, Stage, require};

impl App {
    /// The stages that are in one gang with this one, which is among them if it is in a gang at all.
    pub(crate) fn gang_stages(&self, index: usize) -> impl Iterator<Item = usize> + Clone {
        let name_of = |index: usize| self.stages[index].gang.as_ref().map(|gang| &gang.name);
        let candidates = match name_of(index) {
            None => 0..0,
            Some(None) => index..index + 1,
            Some(Some(_)) => 0..self.stages.len(),
        };
        candidates.filter(move |other| name_of(*other) == name_of(index))
    }

    /// What the stages of this one's gang say between them. The minimum is always stated, so that
    /// the gang waits for members that are asked for later.
    pub(crate) fn gang_terms(&self, index: usize) -> Option<GangSpec> {
        let terms = || self.gang_stages(index).filter_map(|own| self.stages[own].gang.as_deref());
        let domain = terms().find(|gang| gang.within.is_some()).or(terms().next())?;
        let min = terms().find_map(|gang| gang.min).unwrap_or(self.gang_size(index).max(1));
        Some(GangSpec { min: Some(min), ..domain.clone() })
    }

    fn gang_size(&self, index: usize) -> u32 {
        let tasks: usize = self.gang_stages(index).map(|own| self.stages[own].tasks.len()).sum();
        tasks.try_into().unwrap_or(u32::MAX)
    }

    pub(super) fn check_gang(&self, index: usize) -> Result<(), Invalid> {
        let stage = &self.stages[index];
        let Some((own, terms)) = stage.gang.as_ref().zip(self.gang_terms(index)) else {
            return Ok(());
        };
        check_member(stage, own)?;
        let is_same_domain = (&own.within, own.preferred) == (&terms.within, terms.preferred);
        require!(
            (own.min.is_none() || own.min == terms.min) && (own.within.is_none() || is_same_domain),
            "an earlier stage gives its gang other terms. State them on one stage only"
        );
        let size = self.gang_size(index);
        require!(
            own.min.is_none_or(|min| (1..=size).contains(&min)),
            "its gang's `min` is {}. Give 1 to {size}, which is how many tasks the gang has",
            own.min.unwrap_or(0)
        );
        require!(
            !self.gang_stages(index).any(|member| stage.after.contains(&member)),
            "it follows a stage of its own gang, so the two cannot start together. Drop `after`, \
             or give the gang another name"
        );
        Ok(())
    }
}

fn check_member(stage: &Stage, gang: &GangSpec) -> Result<(), Invalid> {
    gang.name.iter().try_for_each(|name| super::check_name("a gang", name))?;
    gang.within.iter().try_for_each(|label| super::check_name("a gang's label", label))?;
    require!(
        gang.within.is_some() || !gang.preferred,
        "its gang is `preferred`, yet names no label. Give it `within`"
    );
    require!(
        stage.execution == Execution::Guaranteed,
        "a gang's members are guaranteed. Drop `execution`, or `gang`"
    );
    require!(
        stage.successor_of.is_none() && stage.decline_beyond == Locality::Any,
        "successors and declined containers come one by one, and a gang starts whole. Drop \
         `successor_of` and `decline_beyond`, or `gang`"
    );
    Ok(())
}
