package loomyard.yarn;

import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.UpdateContainerRequest;
import org.apache.hadoop.yarn.server.api.ContainerType;
import org.apache.hadoop.yarn.server.metrics.OpportunisticSchedulerMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.RMServerUtils;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerImpl;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerNMDoneChangeResourceEvent;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerState;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerUpdatesAcquiredEvent;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNodeUpdateContainerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.ContainerUpdates;
import org.apache.hadoop.yarn.util.resource.Resources;

/**
 * One attempt's increases, decreases, promotions and demotions.
 *
 * <p>Hadoop's own way makes an increase a second container, and merges the two later. Here the
 * container changes in place, so that the two ledgers never disagree about what it is.
 */
final class Resizes {
  private final Attempt attempt;
  private final RMContext context;
  private final Units units;

  /** What the application has yet to hear of. A later change replaces an earlier one. */
  private final Map<Held, ContainerUpdateType> untold = new LinkedHashMap<>();

  Resizes(Attempt attempt, RMContext context, Units units) {
    this.attempt = attempt;
    this.context = context;
    this.units = units;
  }

  void request(ContainerUpdates updates, Function<ContainerId, Held> find) {
    for (List<UpdateContainerRequest> kind :
        List.of(
            updates.getPromotionRequests(),
            updates.getIncreaseRequests(),
            updates.getDemotionRequests(),
            updates.getDecreaseRequests())) {
      for (UpdateContainerRequest request : kind) {
        Held held = find.apply(request.getContainerId());
        String refusal =
            held == null || held.attempt() != attempt
                ? "INVALID_CONTAINER_ID"
                : take(request, held);
        if (refusal != null) {
          attempt.refuse(request, refusal);
        }
      }
    }
  }

  /** Gives the reason to refuse it, or null. */
  private String take(UpdateContainerRequest request, Held held) {
    Resource target = request.getCapability();
    switch (request.getContainerUpdateType()) {
      case PROMOTE_EXECUTION_TYPE -> {
        if (held.wish != null) {
          return RMServerUtils.UPDATE_OUTSTANDING_ERROR;
        }
        held.wishFor(held.size());
      }
      case DEMOTE_EXECUTION_TYPE -> {
        if (attempt.getOpportunisticContainerContext() == null) {
          return "Opportunistic containers are not enabled";
        }
        change(
            held,
            held.size(),
            ExecutionType.OPPORTUNISTIC,
            ContainerUpdateType.DEMOTE_EXECUTION_TYPE);
      }
      case INCREASE_RESOURCE -> {
        if (!held.isGuaranteed()
            || !units.fits(target, held.node.getTotalResource())
            || !sameExtras(target, held.size())) {
          return RMServerUtils.RESOURCE_OUTSIDE_ALLOWED_RANGE;
        }
        // As in YARN, an increase to no more than the present size cancels one that waits.
        held.wishFor(
            units.fits(target, held.size())
                ? null
                : Resources.componentwiseMax(target, held.size()));
      }
      case DECREASE_RESOURCE -> {
        if (!held.isGuaranteed()
            || !Resources.fitsIn(target, held.size())
            || !sameExtras(target, held.size())) {
          return RMServerUtils.RESOURCE_OUTSIDE_ALLOWED_RANGE;
        }
        decrease(held, target);
      }
    }
    return null;
  }

  /** A NodeManager resizes only memory and cores. */
  private static boolean sameExtras(Resource one, Resource other) {
    return IntStream.range(2, one.getResources().length)
        .allMatch(
            index ->
                one.getResourceInformation(index).getValue()
                    == other.getResourceInformation(index).getValue());
  }

  /** The daemon has found room for a wish. If that has gone since, it hears of the wish again. */
  void grant(Held held) {
    boolean promotes = !held.isGuaranteed();
    Resource more = promotes ? held.wish : Resources.subtract(held.wish, held.size());
    if (held.container.completed()) {
      held.wishFor(null);
    } else if (held.node.hasRoom(more) && !held.wishIsNew) {
      change(
          held,
          held.wish,
          ExecutionType.GUARANTEED,
          promotes
              ? ContainerUpdateType.PROMOTE_EXECUTION_TYPE
              : ContainerUpdateType.INCREASE_RESOURCE);
    } else {
      held.wishFor(held.wish);
    }
  }

  /** An increase's token has expired unused. */
  void rollBack(Held held) {
    Resource confirmed =
        Resources.componentwiseMin(held.container.getLastConfirmedResource(), held.size());
    if (held.isGuaranteed() && !confirmed.equals(held.size())) {
      decrease(held, confirmed);
    }
  }

  private void decrease(Held held, Resource size) {
    change(held, size, ExecutionType.GUARANTEED, ContainerUpdateType.DECREASE_RESOURCE);
    push(held, ContainerUpdateType.DECREASE_RESOURCE);
    RMContainerImpl container = held.container;
    // Otherwise a later rollback would go to a size that the container no longer has.
    if (container.getState() == RMContainerState.RUNNING
        && Resources.fitsIn(size, container.getLastConfirmedResource())) {
      container.handle(new RMContainerNMDoneChangeResourceEvent(container.getContainerId(), size));
    }
  }

  private void change(Held held, Resource size, ExecutionType execution, ContainerUpdateType type) {
    Container old = held.container.getContainer();
    Container changed =
        Container.newInstance(
            old.getId(),
            old.getNodeId(),
            old.getNodeHttpAddress(),
            size,
            old.getPriority(),
            null,
            execution);
    changed.setVersion(old.getVersion() + 1);
    changed.setAllocationRequestId(old.getAllocationRequestId());
    changed.setAllocationTags(old.getAllocationTags());
    changed.setExposedPorts(old.getExposedPorts());
    changed.setContainerToken(
        context
            .getContainerTokenSecretManager()
            .createContainerToken(
                old.getId(),
                changed.getVersion(),
                old.getNodeId(),
                attempt.getUser(),
                size,
                old.getPriority(),
                held.container.getCreationTime(),
                context
                    .getRMApps()
                    .get(attempt.getApplicationId())
                    .getApplicationSubmissionContext()
                    .getLogAggregationContext(),
                held.container.getNodeLabelExpression(),
                held.container.isAMContainer()
                    ? ContainerType.APPLICATION_MASTER
                    : ContainerType.TASK,
                execution,
                old.getAllocationRequestId(),
                held.container.getAllocationTags()));
    attempt.replace(held, changed);
    held.wishFor(null);
    untold.put(held, type);
    if (type == ContainerUpdateType.DEMOTE_EXECUTION_TYPE) {
      OpportunisticSchedulerMetrics.getMetrics().incrAllocatedOppContainers(1);
    } else if (type == ContainerUpdateType.PROMOTE_EXECUTION_TYPE) {
      OpportunisticSchedulerMetrics.getMetrics().incrReleasedOppContainers(1);
    }
  }

  private void push(Held held, ContainerUpdateType type) {
    context
        .getDispatcher()
        .getEventHandler()
        .handle(
            new RMNodeUpdateContainerEvent(
                held.node.getNodeID(), Map.of(held.container.getContainer(), type)));
  }

  /** Hands the changes to the application. An increase's timer starts now. */
  Map<ContainerUpdateType, List<Container>> pull(boolean pushToNodes) {
    Map<ContainerUpdateType, List<Container>> pulled = new EnumMap<>(ContainerUpdateType.class);
    untold.keySet().removeIf(held -> held.container.completed());
    untold.forEach(
        (held, type) -> {
          RMContainerImpl container = held.container;
          pulled.computeIfAbsent(type, none -> new ArrayList<>()).add(container.getContainer());
          if (pushToNodes && type != ContainerUpdateType.DECREASE_RESOURCE) {
            push(held, type);
          } else if (type == ContainerUpdateType.INCREASE_RESOURCE
              && container.getState() == RMContainerState.RUNNING) {
            container.handle(new RMContainerUpdatesAcquiredEvent(container.getContainerId(), true));
          }
        });
    untold.clear();
    return pulled;
  }
}
