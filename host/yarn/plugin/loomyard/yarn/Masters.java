package loomyard.yarn;

import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.Set;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplicationAttempt;
import org.apache.hadoop.yarn.util.resource.Resources;

/** Keeps a queue's application masters within their share, so that their tasks have room. */
final class Masters {
  private final LoomyardQueue queue;
  private final Set<Attempt> waiting = new LinkedHashSet<>();
  private final Resource used = Resources.createResource(0, 0);

  Masters(LoomyardQueue queue) {
    this.queue = queue;
  }

  void add(Attempt attempt) {
    // One that is unmanaged, or has outlived a ResourceManager, is running already.
    if (attempt.isWaitingForAMContainer()) {
      waiting.add(attempt);
      attempt.updateAMContainerDiagnostics(
          SchedulerApplicationAttempt.AMState.INACTIVATED,
          "The queue's application masters are at maximum-am-resource-percent.");
      admit();
    } else {
      start(attempt);
    }
  }

  void remove(Attempt attempt) {
    if (!waiting.remove(attempt)) {
      Resources.subtractFrom(used, attempt.getAMResource());
    }
    admit();
  }

  /** In order of arrival. The first always runs, however large it is. */
  void admit() {
    if (waiting.isEmpty()) {
      return;
    }
    Resource reach =
        Resources.componentwiseMax(
            queue.guarantee(), Resources.add(queue.used(), queue.headroom()));
    Resource limit = Resources.multiplyAndRoundUp(reach, queue.settings().masterShare());
    for (Iterator<Attempt> line = waiting.iterator(); line.hasNext(); ) {
      Attempt next = line.next();
      if (Resources.isNone(used)
          || queue.units().fits(Resources.add(used, next.getAMResource()), limit)) {
        line.remove();
        start(next);
      }
    }
  }

  private void start(Attempt attempt) {
    Resources.addTo(used, attempt.getAMResource());
    attempt.admit();
  }
}
