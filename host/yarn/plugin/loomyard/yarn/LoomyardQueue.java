package loomyard.yarn;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.QueueACL;
import org.apache.hadoop.yarn.api.records.QueueInfo;
import org.apache.hadoop.yarn.api.records.QueueState;
import org.apache.hadoop.yarn.api.records.QueueStatistics;
import org.apache.hadoop.yarn.api.records.QueueUserACLInfo;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerState;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.ActiveUsersManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.Queue;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplication;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplicationAttempt;
import org.apache.hadoop.yarn.util.Records;
import org.apache.hadoop.yarn.util.resource.ResourceCalculator;
import org.apache.hadoop.yarn.util.resource.Resources;

/**
 * A queue, as YARN's clients see it. It is changed under the scheduler's lock, and read without.
 */
final class LoomyardQueue implements Queue {
  final Masters masters = new Masters(this);
  final Set<SchedulerApplication<Attempt>> apps = ConcurrentHashMap.newKeySet();

  private final LoomyardQueue parent;
  private final QueueTree tree;
  private final QueueMetrics metrics;
  private final ActiveUsersManager users;
  private final Resource used = Resources.createResource(0, 0);
  private volatile QueueSettings settings;
  private volatile List<LoomyardQueue> children = List.of();

  LoomyardQueue(QueueSettings settings, LoomyardQueue parent, QueueTree tree, Configuration conf) {
    this.settings = settings;
    this.parent = parent;
    this.tree = tree;
    this.metrics = QueueMetrics.forQueue(settings.path(), parent, false, conf);
    this.users = new ActiveUsersManager(metrics);
  }

  QueueSettings settings() {
    return settings;
  }

  void reconfigure(QueueSettings changed, List<LoomyardQueue> below) {
    settings = changed;
    children = below;
  }

  boolean isLeaf() {
    return children.isEmpty();
  }

  /** Itself, and every queue below it. */
  Stream<LoomyardQueue> subtree() {
    return Stream.concat(Stream.of(this), children.stream().flatMap(LoomyardQueue::subtree));
  }

  Units units() {
    return tree.units();
  }

  void addUse(Resource size) {
    for (LoomyardQueue queue = this; queue != null; queue = queue.parent) {
      Resources.addTo(queue.used, size);
    }
  }

  void removeUse(Resource size) {
    for (LoomyardQueue queue = this; queue != null; queue = queue.parent) {
      Resources.subtractFrom(queue.used, size);
    }
  }

  Resource used() {
    return Resources.clone(used);
  }

  Resource guarantee() {
    Resource cluster = tree.cluster();
    return settings.absolute() == null
        ? Resources.multiply(cluster, settings.clusterShare())
        : QueueSettings.capped(cluster, settings.absolute());
  }

  Resource maximum() {
    return QueueSettings.capped(
        Resources.multiply(tree.cluster(), settings.max()), settings.limit());
  }

  /** How much more it and the queues above it allow. */
  Resource headroom() {
    Resource own = Resources.subtractNonNegative(maximum(), used);
    return parent == null ? own : Resources.componentwiseMin(own, parent.headroom());
  }

  @Override
  public String getQueueName() {
    return settings.path();
  }

  @Override
  public QueueMetrics getMetrics() {
    return metrics;
  }

  @Override
  public QueueInfo getQueueInfo(boolean includeChildren, boolean recursive) {
    QueueInfo info = Records.newRecord(QueueInfo.class);
    double parentMax = parent == null ? 1 : parent.settings.max();
    Resource guarantee = guarantee();
    ResourceCalculator calculator = units().calculator();
    info.setQueueName(settings.shortName());
    info.setQueuePath(settings.path());
    info.setSchedulerType("Loomyard");
    info.setCapacity((float) settings.share());
    info.setMaximumCapacity(parentMax > 0 ? (float) (settings.max() / parentMax) : 0);
    info.setCurrentCapacity(
        calculator.isAllInvalidDivisor(guarantee) ? 0 : calculator.ratio(used, guarantee));
    info.setQueueState(settings.running() ? QueueState.RUNNING : QueueState.STOPPED);
    info.setAccessibleNodeLabels(settings.labels());
    info.setDefaultNodeLabelExpression(settings.defaultLabel());
    info.setPreemptionDisabled(true);
    info.setIntraQueuePreemptionDisabled(true);
    info.setQueueStatistics(
        QueueStatistics.newInstance(
            metrics.getAppsSubmitted(),
            metrics.getAppsRunning(),
            metrics.getAppsPending(),
            metrics.getAppsCompleted(),
            metrics.getAppsKilled(),
            metrics.getAppsFailed(),
            metrics.getActiveUsers(),
            metrics.getAvailableMB(),
            metrics.getAllocatedMB(),
            metrics.getPendingMB(),
            0,
            metrics.getAvailableVirtualCores(),
            metrics.getAllocatedVirtualCores(),
            metrics.getPendingVirtualCores(),
            0));
    info.setChildQueues(
        includeChildren
            ? children.stream()
                .map(child -> child.getQueueInfo(recursive, recursive))
                .collect(Collectors.toList())
            : new ArrayList<>());
    return info;
  }

  @Override
  public List<QueueUserACLInfo> getQueueUserAclInfo(UserGroupInformation user) {
    return subtree()
        .map(
            queue ->
                QueueUserACLInfo.newInstance(
                    queue.getQueueName(),
                    Stream.of(QueueACL.values())
                        .filter(acl -> queue.hasAccess(acl, user))
                        .toList()))
        .toList();
  }

  @Override
  public boolean hasAccess(QueueACL acl, UserGroupInformation user) {
    return settings.acls().get(acl).isUserAllowed(user)
        || parent != null && parent.hasAccess(acl, user);
  }

  @Override
  public ActiveUsersManager getAbstractUsersManager() {
    return users;
  }

  @Override
  public void recoverContainer(
      Resource cluster, SchedulerApplicationAttempt attempt, RMContainer container) {
    if (container.getState() != RMContainerState.COMPLETED
        && container.getExecutionType() == ExecutionType.GUARANTEED) {
      addUse(container.getAllocatedResource());
    }
  }

  @Override
  public Set<String> getAccessibleNodeLabels() {
    return settings.labels();
  }

  @Override
  public String getDefaultNodeLabelExpression() {
    return settings.defaultLabel();
  }

  @Override
  public Priority getDefaultApplicationPriority() {
    return Priority.newInstance(0);
  }

  @Override
  public void incPendingResource(String label, Resource size) {
    // The metrics have it, and nothing else here needs it.
  }

  @Override
  public void decPendingResource(String label, Resource size) {
    // As above.
  }

  @Override
  public void incReservedResource(String partition, Resource size) {
    // Reservations are kept by the daemon.
  }

  @Override
  public void decReservedResource(String partition, Resource size) {
    // As above.
  }
}
