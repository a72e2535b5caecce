package loomyard.yarn;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplication;

/**
 * Keeps the daemon's books equal to the ResourceManager's, and makes its proposals real. Every
 * method needs the scheduler's lock.
 */
final class Mirror {
  final Units units;
  final Outbox outbox;
  final Asks asks;
  final ContainerEvents events;
  private final QueueTree queues;
  private final Collection<SchedulerApplication<Attempt>> applications;
  private final Map<String, Node> nodes = new HashMap<>();

  /** The names of NodeManagers that joined a host which had one already, by that host. */
  private final Map<String, Set<String>> aliases = new HashMap<>();

  private final List<Node> joined = new ArrayList<>();

  /** Containers with a wish, by number. */
  private final Map<Long, Held> wishing = new HashMap<>();

  private long numbers;
  private boolean heartbeats;

  Mirror(
      Units units,
      Outbox outbox,
      ContainerEvents events,
      QueueTree queues,
      Collection<SchedulerApplication<Attempt>> applications) {
    this.units = units;
    this.outbox = outbox;
    this.events = events;
    this.queues = queues;
    this.applications = applications;
    this.asks = new Asks(this);
  }

  long nextNumber() {
    return ++numbers;
  }

  boolean wantsHeartbeats() {
    return heartbeats;
  }

  /** Gives the name that the daemon will know a node by. */
  String join(Node node) {
    String name = node.getNodeName();
    if (nodes.containsKey(name)) {
      name = node.getNodeID().toString();
      aliases.computeIfAbsent(node.getNodeName(), host -> new HashSet<>()).add(name);
      attempts().forEach(Attempt::restate);
    }
    nodes.put(name, node);
    joined.add(node);
    return name;
  }

  void leave(Node node) {
    nodes.remove(node.name);
    joined.remove(node);
    aliases.computeIfPresent(
        node.getNodeName(),
        (host, names) -> names.remove(node.name) && names.isEmpty() ? null : names);
    outbox.add(new Wire.Lost(node.name));
  }

  /** What the daemon calls a host or a rack. */
  Stream<String> namesOf(String place) {
    return Stream.concat(Stream.of(place), aliases.getOrDefault(place, Set.of()).stream());
  }

  void noteWish(Held held) {
    if (held.wish == null) {
      wishing.remove(held.number);
    } else {
      wishing.put(held.number, held);
    }
  }

  private Stream<Attempt> attempts() {
    return applications.stream()
        .map(SchedulerApplication::getCurrentAppAttempt)
        .filter(Objects::nonNull);
  }

  /** Starts a stream, and gives the whole state of the cluster. */
  List<Wire.Fact> open() {
    outbox.open();
    outbox.add(new Wire.Start(units.names(), queues.shares(), queues.warnings()));
    nodes.values().forEach(Node::announce);
    attempts().forEach(Attempt::announce);
    nodes.values().forEach(node -> node.held().forEach(Held::announce));
    return drain();
  }

  void close() {
    outbox.close();
    asks.clear();
  }

  /** The facts since the last call, unless the stream has been closed. */
  Optional<List<Wire.Fact>> take(long waitMs, boolean wantsHeartbeats, boolean check)
      throws InterruptedException {
    heartbeats = wantsHeartbeats;
    if (waitMs > 0) {
      outbox.await(waitMs);
    }
    if (!outbox.isOpen()) {
      return Optional.empty();
    }
    List<Wire.Fact> facts = drain();
    if (check) {
      facts.add(
          new Wire.Totals(
              nodes.values().stream().map(Node::total).toList(),
              (int) attempts().count(),
              attempts().mapToLong(asks::pending).sum()));
    }
    return Optional.of(facts);
  }

  private List<Wire.Fact> drain() {
    joined.forEach(node -> node.known = true);
    joined.clear();
    return outbox.take();
  }

  List<Long> judge(List<Wire.Proposal> proposals) {
    return events.batched(() -> proposals.stream().map(this::judge).toList());
  }

  /** Makes a proposal real if it still can be, and gives the container's number or why not. */
  private long judge(Wire.Proposal proposal) {
    if (proposal.node() != null) {
      Node node = nodes.get(proposal.node());
      // A node that joined since the last call is not the one that the daemon meant.
      return asks.grant(proposal.ask(), node != null && node.known ? node : null);
    }
    Held held = wishing.get(proposal.container());
    if (held != null) {
      held.attempt().resizes.grant(held);
    }
    return proposal.container();
  }
}
