//! The books' clock, and how it relates to the system's.
//!
//! The books' clock runs steadily and never goes back, so a correction of the system's clock fires
//! no timer and delays none. Only the time of day, which tokens and operators are given, follows it.
//!
//! The daemon is *deaf* while it is down, suspended or too busy to take calls. That time does not
//! count toward the expiry of nodes and apps, because they could not have been heard.

use std::time::{Duration, Instant, SystemTime};

use loomyard_core::{Ledger, Millis};

/// The books follow the system's clock once it differs by this much. A smaller difference may be
/// only the time between reading the two clocks.
const FOLLOWED_MS: Millis = 50;
const WARNED_OF_MS: Millis = 1000;
const WARNING_LASTS: Duration = Duration::from_secs(3600);

pub fn wall_clock() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}

pub struct Clock {
    /// The same moment as the system's steady clock and the books' clock give it.
    origin: (Instant, Millis),
    jump: Option<(Instant, String)>,
    /// The fraction of a millisecond of deafness that is carried over to the next call.
    deaf: Duration,
}

impl Clock {
    /// Advances the books by the time for which the daemon was down. No node or app expires for
    /// that time.
    pub fn start(ledger: &mut Ledger) -> Self {
        let down_ms = wall_clock().saturating_sub(ledger.wall_time(ledger.now()));
        let mut clock = Self {
            origin: (Instant::now(), ledger.now() + down_ms),
            jump: None,
            deaf: Duration::ZERO,
        };
        clock.advance(ledger, Duration::from_millis(down_ms));
        clock
    }

    pub fn now(&self) -> Millis {
        self.origin.1 + self.origin.0.elapsed().as_millis() as Millis
    }

    /// Moves the books on to now. For `deaf` of that time, the daemon could not listen.
    pub fn advance(&mut self, ledger: &mut Ledger, deaf: Duration) {
        let (now, wall) = (self.now(), wall_clock());
        let read_together = self.now() - now < FOLLOWED_MS / 2;
        let deaf_ms = ((self.deaf + deaf).as_millis() as Millis).min(now - ledger.now());
        self.deaf = self.deaf + deaf - Duration::from_millis(deaf_ms);
        ledger.advance_after_deafness(now, deaf_ms);
        let expected = ledger.wall_time(now);
        if read_together && wall.abs_diff(expected) >= FOLLOWED_MS {
            ledger.set_wall_time(wall);
            self.warn_of_jump(expected, wall);
        }
    }

    fn warn_of_jump(&mut self, from: Millis, to: Millis) {
        if from.abs_diff(to) >= WARNED_OF_MS {
            let (way, seconds) =
                (if to > from { "forward" } else { "back" }, from.abs_diff(to) / 1000);
            let warning = format!(
                "the system's clock was set {way} by {seconds} s. New tokens follow it, and earlier \
                 ones keep the deadline that they were issued with"
            );
            tracing::warn!("{warning}");
            self.jump = Some((Instant::now(), warning));
        }
    }

    /// Returns a warning for the daemon's status if the system's clock has jumped recently.
    pub fn warning(&self) -> Option<String> {
        self.jump.clone().filter(|(at, _)| at.elapsed() < WARNING_LASTS).map(|(_, text)| text)
    }
}

#[cfg(test)]
mod tests {
    use loomyard_core::{Config, Epoch, ResourceNames};

    use super::*;

    const HOUR: Millis = 3_600_000;

    fn books_at(now: Millis) -> Ledger {
        let mut ledger =
            Ledger::new(Config::default(), ResourceNames::default(), Epoch(0)).unwrap();
        ledger.advance(now);
        ledger
    }

    /// This tries many times, because the clock ignores a reading during which the thread was held
    /// up.
    fn warning(clock: &mut Clock, ledger: &mut Ledger) -> String {
        let read = |_| (clock.advance(ledger, Duration::ZERO), clock.warning()).1;
        (0..100).find_map(read).unwrap()
    }

    fn is_right(ledger: &Ledger) -> bool {
        ledger.wall_time(ledger.now()).abs_diff(wall_clock()) < HOUR / 4
    }

    #[test]
    fn books_from_a_clock_that_was_ahead_follow_the_right_one_without_going_back() {
        let ahead = wall_clock() + HOUR;
        let mut ledger = books_at(ahead);
        let mut clock = Clock::start(&mut ledger);
        assert!(warning(&mut clock, &mut ledger).contains("set back by 3"));
        assert!(is_right(&ledger) && ledger.now() >= ahead);
    }

    #[test]
    fn a_step_forward_is_followed_and_moves_no_timer() {
        let mut ledger = books_at(wall_clock());
        let (mut clock, before) = (Clock::start(&mut ledger), ledger.now());
        ledger.set_wall_time(wall_clock() - HOUR);
        assert!(warning(&mut clock, &mut ledger).contains("set forward by 3"));
        assert!(is_right(&ledger) && ledger.now() < before + HOUR / 4);
    }
}
