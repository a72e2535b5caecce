package loomyard.yarn;

import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerImpl;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplication;

/** A container, for as long as it takes up its node. That can outlast its app. */
final class Held implements Outbox.Source {
  final long number;
  final RMContainerImpl container;
  final Node node;

  /** The node's partition when this was charged. */
  final String partition;

  /** The guaranteed size that its app wants it to have, if that waits for room. */
  Resource wish;

  /** The daemon has not heard of the wish as it is now, so a proposal is for an older one. */
  boolean wishIsNew;

  private final Mirror mirror;
  private final SchedulerApplication<Attempt> app;
  private final String queue;
  private boolean ended;

  Held(Mirror mirror, RMContainer container, Node node, SchedulerApplication<Attempt> app) {
    this.number = mirror.nextNumber();
    this.mirror = mirror;
    this.container = (RMContainerImpl) container;
    this.node = node;
    this.partition = node.getPartition();
    this.app = app;
    this.queue = ((LoomyardQueue) app.getQueue()).settings().name();
  }

  Attempt attempt() {
    return app.getCurrentAppAttempt();
  }

  Resource size() {
    return container.getContainer().getResource();
  }

  boolean isGuaranteed() {
    return container.getExecutionType() == ExecutionType.GUARANTEED;
  }

  /** For a container that the daemon did not place, or has forgotten. */
  void announce() {
    mirror.outbox.add(
        new Wire.Adopted(
            number,
            container.getContainerId().toString(),
            node.name,
            attempt().getId(),
            queue,
            container.getAllocatedPriority().getPriority(),
            mirror.units.of(size()),
            isGuaranteed()));
    if (wish != null) {
      mirror.outbox.refresh(this);
    }
  }

  /** Also tells the daemon what the container now is. */
  void wishFor(Resource size) {
    wish = size;
    wishIsNew = true;
    mirror.noteWish(this);
    mirror.outbox.refresh(this);
  }

  @Override
  public Wire.Fact state() {
    wishIsNew = false;
    return ended
        ? null
        : new Wire.Changed(
            number,
            mirror.units.of(size()),
            isGuaranteed(),
            wish == null ? null : mirror.units.of(wish));
  }

  void end(boolean lost) {
    ended = true;
    wish = null;
    mirror.noteWish(this);
    mirror.outbox.add(new Wire.Ended(number, lost ? "lost" : exit()));
  }

  private String exit() {
    return switch (container.getState()) {
      case ALLOCATED -> "declined";
      case RELEASED -> "released";
      case EXPIRED -> "expired";
      case COMPLETED ->
          switch (container.getContainerExitStatus()) {
            case ContainerExitStatus.SUCCESS -> "succeeded";
            case ContainerExitStatus.KILLED_BY_APPMASTER -> "released";
            case ContainerExitStatus.KILLED_BY_CONTAINER_SCHEDULER -> "evicted";
            case ContainerExitStatus.ABORTED -> "lost";
            default -> "failed";
          };
      default -> "killed";
    };
  }
}
