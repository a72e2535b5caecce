package loomyard.yarn;

import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceUtilization;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerImpl;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerState;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplication;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplicationAttempt;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerNode;
import org.apache.hadoop.yarn.server.scheduler.SchedulerRequestKey;

/** A NodeManager. Whatever takes up room on it, or frees some, is passed on to the daemon. */
final class Node extends SchedulerNode implements Outbox.Source {
  final String name;

  /** Whether the daemon has been told that it joined. */
  boolean known;

  private final Mirror mirror;
  private final SchedulerLock lock;
  private final Map<ApplicationId, SchedulerApplication<Attempt>> applications;
  private final Map<ContainerId, Held> held = new HashMap<>();
  private boolean leaving;
  private boolean lost;
  private ResourceUtilization sentUsage;

  Node(
      RMNode node,
      boolean usePort,
      Set<String> labels,
      Mirror mirror,
      SchedulerLock lock,
      Map<ApplicationId, SchedulerApplication<Attempt>> applications) {
    super(node, usePort, labels);
    this.mirror = mirror;
    this.lock = lock;
    this.applications = applications;
    this.name = mirror.join(this);
  }

  Collection<Held> held() {
    return held.values();
  }

  Held held(ContainerId id) {
    return held.get(id);
  }

  boolean hasRoom(Resource size) {
    return !leaving && mirror.units.fits(size, getUnallocatedResource());
  }

  void announce() {
    mirror.outbox.add(
        new Wire.NodeState(
            name, getRackName(), mirror.units.of(getTotalResource()), getPartition(), leaving));
  }

  void lose() {
    lost = true;
    held.values().forEach(each -> each.end(true));
    held.clear();
    mirror.leave(this);
  }

  void heard() {
    if (leaving != (getRMNode().getState() == NodeState.DECOMMISSIONING)) {
      leaving = !leaving;
      announce();
    }
    if (mirror.wantsHeartbeats()
        || !Objects.equals(getAggregatedContainersUtilization(), sentUsage)) {
      mirror.outbox.refresh(this);
    }
  }

  @Override
  public Wire.Fact state() {
    sentUsage = getAggregatedContainersUtilization();
    long[] usage =
        sentUsage == null
            ? null
            : new long[] {
              Math.max(0, Math.round(1000 * sentUsage.getCPU())),
              Math.max(0, sentUsage.getPhysicalMemory())
            };
    return lost ? null : new Wire.Heard(name, usage);
  }

  /** From YARN's own accounts, so that a comparison with the daemon's means something. */
  Wire.NodeTotal total() {
    return new Wire.NodeTotal(
        name, getLaunchedContainers().size(), mirror.units.of(getAllocatedResource()));
  }

  /** Takes a container that the daemon proposed. */
  Held place(RMContainer container) {
    super.allocateContainer(container);
    return hold(container);
  }

  private Held hold(RMContainer container) {
    Held taken =
        new Held(
            mirror,
            container,
            this,
            applications.get(container.getApplicationAttemptId().getApplicationId()));
    held.put(container.getContainerId(), taken);
    return taken;
  }

  /** YARN places opportunistic containers by itself, on a thread that has no lock. */
  @Override
  public void allocateContainer(RMContainer container) {
    lock.run(
        () -> {
          if (!lost
              && applications.containsKey(container.getApplicationAttemptId().getApplicationId())) {
            place(container).announce();
          }
        });
  }

  @Override
  public void recoverContainer(RMContainer container) {
    super.recoverContainer(container);
    if (isValidContainer(container.getContainerId())) {
      hold(container).announce();
    }
  }

  /** A container that was launched keeps its room until the NodeManager says that it has ended. */
  @Override
  public void releaseContainer(ContainerId id, boolean releasedByNode) {
    super.releaseContainer(id, releasedByNode);
    Held gone = isValidContainer(id) ? null : held.remove(id);
    if (gone != null) {
      gone.end(false);
    }
  }

  /** Gives a container another size or execution type. */
  void replace(RMContainerImpl container, Container changed) {
    updateResourceForReleasedContainer(container.getContainer());
    container.setContainer(changed);
    allocateContainer(container, container.getState() == RMContainerState.RUNNING);
  }

  @Override
  public void reserveResource(
      SchedulerApplicationAttempt attempt, SchedulerRequestKey key, RMContainer container) {
    throw new UnsupportedOperationException("Reservations are kept by the daemon");
  }

  @Override
  public void unreserveResource(SchedulerApplicationAttempt attempt) {
    throw new UnsupportedOperationException("Reservations are kept by the daemon");
  }
}
