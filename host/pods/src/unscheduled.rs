//! Why a pod waits, as its `PodScheduled` condition says it.

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unscheduled {
    /// Autoscalers add nodes only for `Unschedulable`.
    pub reason: &'static str,
    pub message: String,
}

impl Unscheduled {
    pub fn unschedulable(message: String) -> Self {
        Self { reason: "Unschedulable", message }
    }

    pub fn unsupported(what: &str) -> Self {
        Self { reason: "Unsupported", message: format!("Loomyard does not support {what}") }
    }

    pub fn queue_at_maximum() -> Self {
        Self { reason: "QueueAtMaximum", message: "its queue is at its maximum".into() }
    }

    pub fn error(cause: impl ToString) -> Self {
        Self { reason: "SchedulerError", message: cause.to_string() }
    }
}
