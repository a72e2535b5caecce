package loomyard.yarn;

import java.io.IOException;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.thirdparty.com.google.common.util.concurrent.SettableFuture;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.QueueACL;
import org.apache.hadoop.yarn.api.records.QueueInfo;
import org.apache.hadoop.yarn.api.records.QueueUserACLInfo;
import org.apache.hadoop.yarn.api.records.RejectedSchedulingRequest;
import org.apache.hadoop.yarn.api.records.RejectionReason;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.api.records.SchedulingRequest;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.ipc.RPCUtil;
import org.apache.hadoop.yarn.proto.YarnServiceProtos.SchedulerResourceTypes;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.recovery.RMStateStore;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.AbstractYarnScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.Allocation;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.ContainerUpdates;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplication;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerUtils;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAttemptAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAttemptRemovedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppRemovedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.ContainerExpiredSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.ContainerPreemptEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeLabelsUpdateSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeRemovedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeResourceUpdateSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeUpdateSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.ReleaseContainerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.SchedulerEvent;
import org.apache.hadoop.yarn.util.resource.ResourceCalculator;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The class for {@code yarn.resourcemanager.scheduler.class}. It keeps YARN's books and rules, and
 * leaves every choice of what runs where to the daemon.
 */
public final class LoomyardScheduler extends AbstractYarnScheduler<Attempt, Node> {
  private static final Logger LOG = LoggerFactory.getLogger(LoomyardScheduler.class);
  private static final long METRICS_EVERY_MS = 500;

  private final SchedulerLock lock = new SchedulerLock(writeLock);
  private QueueTree queues;
  private Mirror mirror;
  private Applications apps;
  private Nodes nodes;
  private Link link;

  /** Called by the ResourceManager. */
  public LoomyardScheduler() {
    super(LoomyardScheduler.class.getName());
  }

  @Override
  public void setRMContext(RMContext context) {
    rmContext = context;
  }

  @Override
  public void serviceInit(Configuration conf) throws Exception {
    // The stock page would cast this scheduler to FifoScheduler.
    conf.setIfUnset(
        YarnConfiguration.YARN_HTTP_WEBAPP_SCHEDULER_PAGE, SchedulerPage.class.getName());
    CapacityFile file = CapacityFile.load(conf, rmContext);
    applications = new ConcurrentHashMap<>();
    minimumAllocation = getMinimumAllocation();
    initMaximumResourceCapability(getMaximumAllocation());
    queues = new QueueTree(new Units(file.calculator), this::getClusterResource);
    queues.load(file, conf);
    mirror =
        new Mirror(
            queues.units(),
            new Outbox(writeLock.newCondition()),
            new ContainerEvents(rmContext),
            queues,
            applications.values());
    apps = new Applications(this, queues, mirror, rmContext);
    nodes = new Nodes(this, mirror, lock, rmContext);
    link = new Link(conf, mirror, lock, rmContext);
    updateInterval = METRICS_EVERY_MS;
    super.serviceInit(conf);
  }

  @Override
  protected void serviceStart() throws Exception {
    super.serviceStart();
    link.open();
  }

  @Override
  protected void serviceStop() throws Exception {
    if (link != null) {
      link.close();
    }
    super.serviceStop();
  }

  @Override
  public void reinitialize(Configuration conf, RMContext context) throws IOException {
    CapacityFile file = CapacityFile.load(conf, context);
    writeLock.lock();
    try {
      queues.load(file, conf);
      queues.admitMasters();
      // The next stream starts with the new queues.
      mirror.close();
    } finally {
      writeLock.unlock();
    }
  }

  @Override
  public void update() {
    lock.run(
        () -> {
          queues.admitMasters();
          queues.updateMetrics();
        });
  }

  @Override
  public void recover(RMStateStore.RMState state) {
    // Applications and containers come back as events.
  }

  @Override
  public void handle(SchedulerEvent event) {
    try {
      lock.run(() -> dispatch(event));
    } catch (RuntimeException bug) {
      // If this escaped, the ResourceManager would exit.
      LOG.error("Could not handle {}", event, bug);
    }
  }

  private void dispatch(SchedulerEvent event) {
    switch (event.getType()) {
      case NODE_UPDATE -> hear(((NodeUpdateSchedulerEvent) event).getRMNode());
      case NODE_ADDED -> nodes.add((NodeAddedSchedulerEvent) event);
      case NODE_REMOVED -> nodes.remove(((NodeRemovedSchedulerEvent) event).getRemovedRMNode());
      case NODE_RESOURCE_UPDATE -> nodes.resize((NodeResourceUpdateSchedulerEvent) event);
      case NODE_LABELS_UPDATE ->
          ((NodeLabelsUpdateSchedulerEvent) event).getUpdatedNodeToLabels().forEach(nodes::relabel);
      case APP_ADDED -> apps.add((AppAddedSchedulerEvent) event);
      case APP_REMOVED -> apps.remove((AppRemovedSchedulerEvent) event);
      case APP_ATTEMPT_ADDED -> apps.addAttempt((AppAttemptAddedSchedulerEvent) event);
      case APP_ATTEMPT_REMOVED -> apps.removeAttempt((AppAttemptRemovedSchedulerEvent) event);
      case CONTAINER_EXPIRED -> expire((ContainerExpiredSchedulerEvent) event);
      case RELEASE_CONTAINER ->
          abort(
              ((ReleaseContainerEvent) event).getContainer(),
              SchedulerUtils.RELEASED_CONTAINER,
              RMContainerEventType.RELEASED);
      case MARK_CONTAINER_FOR_KILLABLE ->
          killContainer(((ContainerPreemptEvent) event).getContainer());
      default -> LOG.debug("Nothing to do for {}", event);
    }
  }

  private void hear(RMNode node) {
    setLastNodeUpdateTime(System.currentTimeMillis());
    nodeUpdate(node);
    nodes.heard(node);
  }

  private void expire(ContainerExpiredSchedulerEvent event) {
    Held held = live(event.getContainerId());
    if (held != null && event.isIncrease()) {
      held.attempt().resizes.rollBack(held);
    } else if (held != null) {
      abort(held.container, SchedulerUtils.EXPIRED_CONTAINER, RMContainerEventType.EXPIRE);
    }
  }

  @Override
  public Allocation allocate(
      ApplicationAttemptId id,
      List<ResourceRequest> asks,
      List<SchedulingRequest> constrained,
      List<ContainerId> releases,
      List<String> blacklisted,
      List<String> unblacklisted,
      ContainerUpdates updates) {
    Attempt attempt;
    Map<ContainerUpdateType, List<Container>> changed;
    writeLock.lock();
    try {
      attempt = running(id);
      if (attempt == null) {
        return EMPTY_ALLOCATION;
      }
      normalizeResourceRequests(asks, attempt.getQueueName());
      attempt.resizes.request(updates, this::live);
      mirror.events.batch(() -> releaseContainers(releases, attempt));
      attempt.updateBlacklist(blacklisted, unblacklisted);
      attempt.ask(asks, this::getSchedulerNode);
      attempt.setHeadroom(attempt.leaf().headroom());
      changed = attempt.resizes.pull(shouldContainersBeAutoUpdated());
    } finally {
      writeLock.unlock();
    }
    // Tokens are slow to make, so that is done without the lock.
    attempt.recordContainerRequestTime(System.currentTimeMillis());
    attempt.setApplicationHeadroomForMetrics(attempt.getHeadroom());
    changed.values().forEach(attempt::updateNMTokens);
    List<Container> granted = mirror.events.batched(attempt::pullNewlyAllocatedContainers);
    List<Container> inherited = attempt.pullPreviousAttemptContainers();
    List<RejectedSchedulingRequest> rejected =
        Stream.ofNullable(constrained)
            .flatMap(List::stream)
            .map(
                request ->
                    RejectedSchedulingRequest.newInstance(
                        RejectionReason.COULD_NOT_SCHEDULE_ON_NODE, request))
            .toList();
    return new Allocation(
        granted,
        attempt.getHeadroom(),
        null,
        null,
        null,
        attempt.pullUpdatedNMTokens(),
        changed.get(ContainerUpdateType.INCREASE_RESOURCE),
        changed.get(ContainerUpdateType.DECREASE_RESOURCE),
        changed.get(ContainerUpdateType.PROMOTE_EXECUTION_TYPE),
        changed.get(ContainerUpdateType.DEMOTE_EXECUTION_TYPE),
        inherited,
        rejected);
  }

  @Override
  public void completedContainer(
      RMContainer container, ContainerStatus status, RMContainerEventType event) {
    lock.run(() -> super.completedContainer(container, status, event));
  }

  @Override
  protected void completedContainerInternal(
      RMContainer container, ContainerStatus status, RMContainerEventType event) {
    Held held = live(container.getContainerId());
    if (held != null) {
      held.attempt().complete(held, status, event);
    }
  }

  @Override
  public void killContainer(RMContainer container) {
    completedContainer(
        container,
        SchedulerUtils.createPreemptedContainerStatus(
            container.getContainerId(), SchedulerUtils.PREEMPTED_CONTAINER),
        RMContainerEventType.KILL);
  }

  void abort(RMContainer container, String reason, RMContainerEventType event) {
    completedContainer(
        container,
        SchedulerUtils.createAbnormalContainerStatus(container.getContainerId(), reason),
        event);
  }

  /** The ResourceManager checks submit ACLs only for its own schedulers, but calls this for all. */
  @Override
  public Priority checkAndGetApplicationPriority(
      Priority wanted, UserGroupInformation user, String queue, ApplicationId id)
      throws YarnException {
    boolean guarded = YarnConfiguration.isAclEnabled(getConfig()) && queues.find(queue) != null;
    if (guarded && Stream.of(QueueACL.values()).noneMatch(acl -> checkAccess(user, acl, queue))) {
      throw RPCUtil.getRemoteException(
          new AccessControlException(
              "User "
                  + user.getShortUserName()
                  + " does not have permission to submit "
                  + id
                  + " to queue "
                  + queue));
    }
    return Priority.newInstance(0);
  }

  @Override
  public Priority updateApplicationPriority(
      Priority wanted, ApplicationId id, SettableFuture<Object> done, UserGroupInformation user)
      throws YarnException {
    throw new YarnException("Loomyard does not support application priorities");
  }

  @Override
  public boolean checkAccess(UserGroupInformation user, QueueACL acl, String name) {
    LoomyardQueue queue = queues.find(name);
    return queue != null && queue.hasAccess(acl, user);
  }

  @Override
  public QueueInfo getQueueInfo(String name, boolean children, boolean recursive)
      throws IOException {
    LoomyardQueue queue = queues.find(name);
    if (queue == null) {
      throw new IOException("Unknown queue: " + name);
    }
    return queue.getQueueInfo(children, recursive);
  }

  @Override
  public List<QueueUserACLInfo> getQueueUserAclInfo() {
    try {
      return queues.root().getQueueUserAclInfo(UserGroupInformation.getCurrentUser());
    } catch (IOException unknownUser) {
      return List.of();
    }
  }

  @Override
  public List<ApplicationAttemptId> getAppsInQueue(String name) {
    LoomyardQueue queue = queues.find(name);
    return queue == null
        ? null
        : queue
            .subtree()
            .flatMap(below -> below.apps.stream())
            .map(SchedulerApplication::getCurrentAppAttempt)
            .filter(Objects::nonNull)
            .map(Attempt::getApplicationAttemptId)
            .toList();
  }

  @Override
  public Resource getMaximumResourceCapability(String name) {
    LoomyardQueue queue = queues.find(name);
    Resource largest = getMaximumResourceCapability();
    return queue == null ? largest : QueueSettings.capped(largest, queue.settings().largest());
  }

  @Override
  public QueueMetrics getRootQueueMetrics() {
    return queues.root().getMetrics();
  }

  @Override
  public ResourceCalculator getResourceCalculator() {
    return queues.units().calculator();
  }

  @Override
  public EnumSet<SchedulerResourceTypes> getSchedulingResourceTypes() {
    return queues.units().isMemoryOnly()
        ? EnumSet.of(SchedulerResourceTypes.MEMORY)
        : EnumSet.allOf(SchedulerResourceTypes.class);
  }

  @Override
  public int getNumClusterNodes() {
    return nodeTracker.nodeCount();
  }

  QueueTree queues() {
    return queues;
  }

  String describeLink() {
    return link.describe();
  }

  /** Null if that attempt has stopped, or a later one has taken over. */
  Attempt running(ApplicationAttemptId id) {
    Attempt attempt = getApplicationAttempt(id);
    return attempt != null && attempt.getApplicationAttemptId().equals(id) && !attempt.isStopped()
        ? attempt
        : null;
  }

  private Held live(ContainerId id) {
    RMContainer container = getRMContainer(id);
    Node node = container == null ? null : getSchedulerNode(container.getNodeId());
    return node == null ? null : node.held(id);
  }
}
