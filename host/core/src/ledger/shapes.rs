//! Shapes and classes, kept once each, and the mix of those asked for lately.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{AskSpec, Class, ClassId, Shape};

/// The most shapes in the published mix.
const MIX_SHAPES: usize = 1024;
/// The mix is published each time the count of asked containers doubles, from the first of these
/// to the second. From then on the counts are halved, so that old demand fades.
const MIX_PERIOD: (u64, u64) = (16, 1 << 16);

/// Shape ids count up and are never reused, so a cache can use one as a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ShapeId(pub u64);

/// A shape that is kept once for all its asks, with the class that its class id stands for.
#[derive(Debug)]
pub(crate) struct InternedShape {
    pub id: ShapeId,
    pub plain: Shape,
    pub class: Arc<Class>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Shapes {
    shapes: FxHashMap<Shape, Arc<InternedShape>>,
    class_ids: FxHashMap<Arc<Class>, ClassId>,
    classes: FxHashMap<ClassId, Arc<Class>>,
    plain: Arc<Class>,
    issued_shapes: u64,
    issued_classes: u32,
    kept_at_sweep: usize,

    asked: FxHashMap<ShapeId, (Arc<InternedShape>, u64)>,
    asked_total: u64,
    published_total: u64,
    pinned: bool,
    pub mix: Vec<(Shape, u64)>,
    pub mix_revision: u64,
}

impl Shapes {
    pub fn class(&self, id: ClassId) -> Option<&Class> {
        if id == ClassId(0) { Some(&self.plain) } else { self.classes.get(&id).map(|c| &**c) }
    }

    pub fn intern(&mut self, spec: &AskSpec) -> Arc<InternedShape> {
        if self.shapes.len() > 2 * self.kept_at_sweep + MIX_SHAPES {
            self.sweep();
        }
        let class = self.intern_class(&spec.class);
        let plain = Shape { resources: spec.size.clone(), execution: spec.execution, class };
        let shape = self.shapes.entry(plain).or_insert_with_key(|plain| {
            self.issued_shapes += 1;
            let class = self.classes.get(&class).unwrap_or(&self.plain).clone();
            Arc::new(InternedShape { id: ShapeId(self.issued_shapes), plain: plain.clone(), class })
        });
        shape.clone()
    }

    fn intern_class(&mut self, class: &Class) -> ClassId {
        if *class == *self.plain {
            return ClassId(0);
        }
        if let Some(id) = self.class_ids.get(class) {
            return *id;
        }
        self.issued_classes += 1;
        let (id, class) = (ClassId(self.issued_classes), Arc::new(class.clone()));
        self.class_ids.insert(class.clone(), id);
        self.classes.insert(id, class);
        id
    }

    /// Forgets the shapes and classes that no ask refers to any longer.
    fn sweep(&mut self) {
        self.shapes.retain(|_, shape| Arc::strong_count(shape) > 1);
        self.classes.retain(|_, class| Arc::strong_count(class) > 2);
        self.class_ids.retain(|_, id| self.classes.contains_key(id));
        self.kept_at_sweep = self.shapes.len();
    }

    /// Counts containers that have been asked for.
    pub fn record(&mut self, shape: &Arc<InternedShape>, count: u64) {
        if self.pinned {
            return;
        }
        self.count(shape, count);
        if self.asked_total >= (2 * self.published_total).max(MIX_PERIOD.0) {
            self.publish();
        }
    }

    /// Publishes this mix, and never another.
    pub fn pin(&mut self, mix: impl IntoIterator<Item = (AskSpec, u64)>) {
        self.asked.clear();
        for (spec, count) in mix {
            let shape = self.intern(&spec);
            self.count(&shape, count);
        }
        self.pinned = true;
        self.publish();
    }

    fn count(&mut self, shape: &Arc<InternedShape>, count: u64) {
        self.asked.entry(shape.id).or_insert_with(|| (shape.clone(), 0)).1 += count;
        self.asked_total += count;
    }

    fn publish(&mut self) {
        let mut asked: Vec<_> = self.asked.drain().map(|(_, entry)| entry).collect();
        asked.sort_by_key(|(shape, count)| (Reverse(*count), shape.id));
        asked.retain(|(_, count)| *count > 0);
        asked.truncate(MIX_SHAPES);
        self.mix = asked.iter().map(|(shape, count)| (shape.plain.clone(), *count)).collect();
        self.mix_revision += 1;

        let fading = u32::from(self.asked_total >= MIX_PERIOD.1);
        self.asked_total = (self.asked_total >> fading).min(MIX_PERIOD.1);
        self.published_total = self.asked_total;
        self.asked.extend(asked.into_iter().map(|(shape, n)| (shape.id, (shape, n >> fading))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Resources;

    fn spec(cpu: u64) -> AskSpec {
        let mut spec = AskSpec::of(Resources::new(cpu, 1));
        spec.class.tolerates.insert(cpu.to_string());
        spec
    }

    #[test]
    fn unused_shapes_and_classes_are_forgotten_and_used_ones_keep_their_ids() {
        let mut shapes = Shapes::default();
        let kept = shapes.intern(&spec(1));
        (2..20_000).for_each(|cpu| drop(shapes.intern(&spec(cpu))));
        assert!(shapes.shapes.len() < 2000 && shapes.classes.len() < 2000);
        assert_eq!(shapes.intern(&spec(1)).id, kept.id);
        assert_eq!(shapes.class(kept.plain.class), Some(&spec(1).class));
    }

    #[test]
    fn the_mix_is_refreshed_rarely_and_follows_recent_demand() {
        let mut shapes = Shapes::default();
        let (old, new) = (shapes.intern(&spec(1)), shapes.intern(&spec(2)));
        (0..200_000).for_each(|_| shapes.record(&old, 1));
        assert_eq!(shapes.mix[0].0, old.plain);
        (0..100_000).for_each(|_| shapes.record(&new, 1));
        assert_eq!(shapes.mix[0].0, new.plain);
        assert!(shapes.mix_revision < 25, "{}", shapes.mix_revision);
    }
}
