package loomyard.yarn;

import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;

/** What the daemon has yet to hear. Every method needs the scheduler's lock. */
final class Outbox {
  /** Something whose latest state is all that matters, so that it is read only when it is sent. */
  interface Source {
    /** Null if there is nothing to say. */
    Wire.Fact state();
  }

  private final Condition noted;
  private final Set<Source> stale = new LinkedHashSet<>();
  private List<Wire.Fact> facts = new ArrayList<>();
  private boolean open;

  Outbox(Condition noted) {
    this.noted = noted;
  }

  boolean isOpen() {
    return open;
  }

  void open() {
    open = true;
  }

  /** Nothing is kept while the daemon is away, since the next stream starts with a snapshot. */
  void close() {
    open = false;
    facts = new ArrayList<>();
    stale.clear();
    noted.signal();
  }

  void add(Wire.Fact fact) {
    if (open) {
      facts.add(fact);
      noted.signal();
    }
  }

  void refresh(Source source) {
    if (open) {
      stale.add(source);
      noted.signal();
    }
  }

  void await(long millis) throws InterruptedException {
    if (open && facts.isEmpty() && stale.isEmpty()) {
      noted.await(millis, TimeUnit.MILLISECONDS);
    }
  }

  List<Wire.Fact> take() {
    List<Wire.Fact> taken = facts;
    facts = new ArrayList<>();
    stale.stream().map(Source::state).filter(Objects::nonNull).forEach(taken::add);
    stale.clear();
    return taken;
  }
}
