package loomyard.yarn;

import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.util.resource.Resources;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** All the queues, by the names that users give. */
final class QueueTree {
  private static final Logger LOG = LoggerFactory.getLogger(QueueTree.class);

  private final Units units;
  private final Supplier<Resource> cluster;
  private volatile Map<String, LoomyardQueue> byName = Map.of();
  private volatile List<String> warnings = List.of();

  QueueTree(Units units, Supplier<Resource> cluster) {
    this.units = units;
    this.cluster = cluster;
  }

  Units units() {
    return units;
  }

  Resource cluster() {
    return cluster.get();
  }

  LoomyardQueue root() {
    return byName.get(QueueSettings.ROOT);
  }

  /** By its path or, if no other queue has it, its last part. Null if there is none. */
  LoomyardQueue find(String name) {
    return name == null ? null : byName.get(name);
  }

  List<String> warnings() {
    return warnings;
  }

  List<Wire.QueueShare> shares() {
    return root()
        .subtree()
        .skip(1)
        .map(LoomyardQueue::settings)
        .map(
            queue ->
                new Wire.QueueShare(
                    queue.name(),
                    queue.share(),
                    queue.max(),
                    units.of(queue.limit()),
                    queue.fair()))
        .toList();
  }

  /** Changes nothing if the file would strand an application. */
  void load(CapacityFile file, Configuration conf) throws IOException {
    Map<String, List<QueueSettings>> byParent =
        file.queues.stream().collect(Collectors.groupingBy(QueueSettings::parent));
    check(file, byParent.keySet());
    Map<String, LoomyardQueue> found = new HashMap<>();
    for (QueueSettings queue : file.queues) {
      LoomyardQueue known = byName.get(queue.path());
      found.put(
          queue.path(),
          known == null ? new LoomyardQueue(queue, found.get(queue.parent()), this, conf) : known);
    }
    for (QueueSettings queue : file.queues) {
      found
          .get(queue.path())
          .reconfigure(
              queue,
              byParent.getOrDefault(queue.path(), List.of()).stream()
                  .map(child -> found.get(child.path()))
                  .toList());
    }
    file.queues.stream()
        .collect(Collectors.groupingBy(QueueSettings::shortName))
        .forEach(
            (name, alike) -> {
              if (alike.size() == 1) {
                found.putIfAbsent(name, found.get(alike.get(0).path()));
              }
            });
    byName = found;
    warnings = List.copyOf(file.warnings);
    warnings.forEach(LOG::warn);
  }

  private void check(CapacityFile file, Set<String> parents) throws IOException {
    if (file.calculator.getClass() != units.calculator().getClass()) {
      throw new CapacityFile.BadSetting("resource-calculator", "a change needs a restart");
    }
    Set<String> paths = file.queues.stream().map(QueueSettings::path).collect(Collectors.toSet());
    for (LoomyardQueue queue : byName.values()) {
      String path = queue.getQueueName();
      if (!queue.apps.isEmpty() && (!paths.contains(path) || parents.contains(path))) {
        throw new CapacityFile.BadSetting(
            path,
            "it has applications, so it cannot be removed or given children. Stop it, and let them finish");
      }
    }
  }

  /** After a change to the cluster's size, or to the queues. */
  void admitMasters() {
    root().subtree().forEach(queue -> queue.masters.admit());
  }

  void updateMetrics() {
    root()
        .subtree()
        .forEach(
            queue ->
                queue
                    .getMetrics()
                    .setAvailableResourcesToQueue(
                        Resources.subtractNonNegative(queue.guarantee(), queue.used())));
  }
}
