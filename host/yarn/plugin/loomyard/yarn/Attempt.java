package loomyard.yarn;

import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.UpdateContainerError;
import org.apache.hadoop.yarn.api.records.UpdateContainerRequest;
import org.apache.hadoop.yarn.server.resourcemanager.RMAuditLogger;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptState;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerFinishedEvent;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerImpl;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerState;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.NodeType;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplicationAttempt;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.common.ContainerRequest;
import org.apache.hadoop.yarn.server.scheduler.SchedulerRequestKey;
import org.apache.hadoop.yarn.server.utils.BuilderUtils;
import org.apache.hadoop.yarn.util.resource.Resources;

/** One attempt of an application. The daemon sees all of an application's attempts as one app. */
final class Attempt extends SchedulerApplicationAttempt implements Outbox.Source {
  final Resizes resizes;

  private final Mirror mirror;
  private final String app;
  private final RMContext containerContext;

  /** Where the ResourceManager does not want the application master. */
  private final Set<String> masterBlacklist = new HashSet<>();

  private boolean sentMasterBlacklist;
  private boolean admitted;

  Attempt(
      ApplicationAttemptId id, String user, LoomyardQueue queue, RMContext context, Mirror mirror) {
    super(id, user, queue, queue.getAbstractUsersManager(), context);
    this.mirror = mirror;
    this.app = id.getApplicationId().toString();
    this.containerContext = mirror.events.contextFor(this);
    this.resizes = new Resizes(this, context, mirror.units);
  }

  @Override
  public String getId() {
    return app;
  }

  LoomyardQueue leaf() {
    return (LoomyardQueue) queue;
  }

  /** Whether its queue lets its application master run. Until then, its asks are held back. */
  boolean isAdmitted() {
    return admitted;
  }

  void admit() {
    admitted = true;
    updateAMContainerDiagnostics(getUnmanagedAM() ? AMState.UNMANAGED : AMState.ACTIVATED, null);
    restate();
  }

  void announce() {
    mirror.outbox.add(new Wire.App(app, leaf().settings().name()));
    restate();
  }

  void restate() {
    mirror.outbox.refresh(this);
    getSchedulerKeys().forEach(key -> mirror.asks.changed(this, key));
  }

  @Override
  public void stop(RMAppAttemptState state) {
    restate();
    super.stop(state);
  }

  /** Its blacklist. */
  @Override
  public Wire.Fact state() {
    sentMasterBlacklist = isWaitingForAMContainer();
    Set<String> places = sentMasterBlacklist ? masterBlacklist : getBlacklistedNodes();
    return isStopped
        ? null
        : new Wire.Blacklist(app, places.stream().flatMap(mirror::namesOf).toList());
  }

  @Override
  public void updateBlacklist(List<String> additions, List<String> removals) {
    List<String> added = Objects.requireNonNullElse(additions, List.of());
    List<String> removed = Objects.requireNonNullElse(removals, List.of());
    boolean forMaster = isWaitingForAMContainer();
    super.updateBlacklist(added, removed);
    if (forMaster) {
      masterBlacklist.addAll(added);
      removed.forEach(masterBlacklist::remove);
    }
    if (!added.isEmpty() || !removed.isEmpty() || forMaster != sentMasterBlacklist) {
      mirror.outbox.refresh(this);
    }
  }

  boolean bars(Node node) {
    return isPlaceBlacklisted(node.getNodeName()) || isPlaceBlacklisted(node.getRackName());
  }

  /**
   * Takes an application's counts. It made them without knowing of the containers that it is about
   * to collect, so those are counted off, and any beyond the count are taken back.
   */
  void ask(List<ResourceRequest> rows, Function<NodeId, Node> nodes) {
    if (rows.isEmpty()) {
      return;
    }
    Map<SchedulerRequestKey, Map<String, ResourceRequest>> tables = new HashMap<>();
    for (ResourceRequest row : rows) {
      // A copy, since the counts are lowered in place and the caller may use the row again.
      tables
          .computeIfAbsent(SchedulerRequestKey.create(row), key -> new HashMap<>())
          .put(row.getResourceName(), ResourceRequest.clone(row));
    }
    writeLock.lock();
    try {
      newlyAllocatedContainers.removeIf(
          unseen -> {
            Map<String, ResourceRequest> table = tables.get(unseen.getAllocatedSchedulerKey());
            return table != null && !countOff(table, unseen, nodes.apply(unseen.getNodeId()));
          });
      appSchedulingInfo.updateResourceRequests(tables, false);
    } finally {
      writeLock.unlock();
    }
    tables.keySet().forEach(key -> mirror.asks.changed(this, key));
  }

  /** False if the container is surplus. The application never hears of it. */
  private boolean countOff(Map<String, ResourceRequest> table, RMContainer unseen, Node node) {
    ResourceRequest all = table.get(ResourceRequest.ANY);
    if (all != null && all.getNumContainers() <= 0) {
      removeRMContainer(unseen.getContainerId());
      discharge(node.held(unseen.getContainerId()));
      node.releaseContainer(unseen.getContainerId(), false);
      return false;
    }
    Stream.of(ResourceRequest.ANY, node.getRackName(), node.getNodeName())
        .map(table::get)
        .filter(Objects::nonNull)
        .forEach(row -> row.setNumContainers(Math.max(0, row.getNumContainers() - 1)));
    return true;
  }

  @Override
  public void recoverResourceRequestsForContainer(ContainerRequest request) {
    super.recoverResourceRequestsForContainer(request);
    mirror.asks.changed(this, SchedulerRequestKey.create(request.getResourceRequests().get(0)));
  }

  /** Makes a container for an ask, and gives its number. */
  long grant(SchedulerRequestKey key, Node node, Resource size, boolean wantedPlace) {
    NodeType level = wantedPlace ? levelOf(key, node) : NodeType.OFF_SWITCH;
    ContainerId id = ContainerId.newContainerId(attemptId, getNewContainerId());
    Container container =
        BuilderUtils.newContainer(
            id,
            node.getNodeID(),
            node.getHttpAddress(),
            size,
            key.getPriority(),
            null,
            key.getAllocationRequestId());
    RMContainerImpl granted =
        new RMContainerImpl(
            container,
            key,
            attemptId,
            node.getNodeID(),
            getUser(),
            containerContext,
            node.getPartition());
    granted.setQueueName(getQueueName());
    updateAMContainerDiagnostics(AMState.ASSIGNED, null);
    Held held = node.place(granted);
    writeLock.lock();
    try {
      granted.setContainerRequest(appSchedulingInfo.allocate(level, node, key, granted));
      liveContainers.put(id, granted);
      newlyAllocatedContainers.add(granted);
      attemptResourceUsage.incUsed(held.partition, size);
      granted.handle(new RMContainerEvent(id, RMContainerEventType.START));
    } finally {
      writeLock.unlock();
    }
    leaf().addUse(size);
    incNumAllocatedContainers(level, wantedPlace ? NodeType.NODE_LOCAL : NodeType.OFF_SWITCH);
    recordContainerAllocationTime(System.currentTimeMillis());
    audit(RMAuditLogger.AuditConstants.ALLOC_CONTAINER, held);
    return held.number;
  }

  private NodeType levelOf(SchedulerRequestKey key, Node node) {
    return Stream.of(NodeType.NODE_LOCAL, NodeType.RACK_LOCAL)
        .filter(level -> appSchedulingInfo.checkAllocation(level, node, key))
        .findFirst()
        .orElse(NodeType.OFF_SWITCH);
  }

  /** Ends a guaranteed container. A repeat changes nothing. */
  void complete(Held held, ContainerStatus status, RMContainerEventType event) {
    ContainerId id = held.container.getContainerId();
    writeLock.lock();
    try {
      if (!removeRMContainer(id)) {
        return;
      }
      if (held.container.getState() == RMContainerState.ALLOCATED) {
        newlyAllocatedContainers.remove(held.container);
      }
      held.container.handle(new RMContainerFinishedEvent(id, status, event));
      lastMemoryAggregateAllocationUpdateTime = -1;
    } finally {
      writeLock.unlock();
    }
    discharge(held);
    audit(RMAuditLogger.AuditConstants.RELEASE_CONTAINER, held);
    held.node.releaseContainer(id, false);
  }

  /** Moves a container in all of YARN's accounts to what it now is. */
  void replace(Held held, Container changed) {
    discharge(held);
    attemptOpportunisticResourceUsage.decUsed(opportunisticSize(held));
    held.node.replace(held.container, changed);
    attemptOpportunisticResourceUsage.incUsed(opportunisticSize(held));
    if (held.isGuaranteed()) {
      queue.getMetrics().allocateResources(held.partition, getUser(), 1, held.size(), false);
      attemptResourceUsage.incUsed(held.partition, held.size());
      leaf().addUse(held.size());
    }
  }

  private static Resource opportunisticSize(Held held) {
    return held.isGuaranteed() ? Resources.none() : held.size();
  }

  private void discharge(Held held) {
    if (held.isGuaranteed()) {
      queue.getMetrics().releaseResources(held.partition, getUser(), 1, held.size());
      attemptResourceUsage.decUsed(held.partition, held.size());
      leaf().removeUse(held.size());
    }
  }

  private void audit(String operation, Held held) {
    RMAuditLogger.logSuccess(
        getUser(),
        operation,
        "SchedulerApp",
        getApplicationId(),
        held.container.getContainerId(),
        held.size(),
        getQueueName(),
        held.partition.isEmpty() ? null : held.partition);
  }

  void refuse(UpdateContainerRequest request, String reason) {
    addToUpdateContainerErrors(UpdateContainerError.newInstance(reason, request));
  }
}
