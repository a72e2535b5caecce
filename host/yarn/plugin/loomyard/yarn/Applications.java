package loomyard.yarn;

import java.util.Map;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.event.Event;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMAppEvent;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMAppEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptEvent;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerState;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerApplication;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerUtils;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAttemptAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAttemptRemovedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppRemovedSchedulerEvent;

/** Applications and their attempts come and go. Every method needs the scheduler's lock. */
final class Applications {
  private final LoomyardScheduler scheduler;
  private final Map<ApplicationId, SchedulerApplication<Attempt>> all;
  private final QueueTree queues;
  private final Mirror mirror;
  private final RMContext context;

  Applications(LoomyardScheduler scheduler, QueueTree queues, Mirror mirror, RMContext context) {
    this.scheduler = scheduler;
    this.all = scheduler.getSchedulerApplications();
    this.queues = queues;
    this.mirror = mirror;
    this.context = context;
  }

  void add(AppAddedSchedulerEvent event) {
    ApplicationId id = event.getApplicationId();
    LoomyardQueue queue = queues.find(event.getQueue());
    boolean recovering = event.getIsAppRecovering();
    String refusal = refusal(queue, recovering);
    if (refusal != null) {
      String text =
          "Application " + id + " cannot run in queue " + event.getQueue() + ": " + refusal;
      tell(
          new RMAppEvent(id, recovering ? RMAppEventType.KILL : RMAppEventType.APP_REJECTED, text));
      return;
    }
    SchedulerApplication<Attempt> app =
        new SchedulerApplication<>(queue, event.getUser(), event.isUnmanagedAM());
    all.put(id, app);
    queue.apps.add(app);
    queue.getMetrics().submitApp(event.getUser(), event.isUnmanagedAM());
    if (!recovering) {
      tell(new RMAppEvent(id, RMAppEventType.APP_ACCEPTED));
    }
  }

  private String refusal(LoomyardQueue queue, boolean recovering) {
    if (queue == null) {
      return "there is no such queue, or several have that name and it needs its whole path";
    }
    if (!queue.isLeaf()) {
      return "it has queues below it";
    }
    if (recovering) {
      return null;
    }
    if (!queue.settings().running()) {
      return "it is STOPPED";
    }
    boolean full =
        queue.apps.size() >= queue.settings().maxApps()
            || all.size() >= queues.root().settings().maxApps();
    return full ? "it is at maximum-applications" : null;
  }

  void remove(AppRemovedSchedulerEvent event) {
    SchedulerApplication<Attempt> app = all.get(event.getApplicationID());
    if (app == null) {
      return;
    }
    Attempt last = app.getCurrentAppAttempt();
    if (last != null) {
      kill(last, false);
      mirror.outbox.add(new Wire.Finished(last.getId()));
    }
    LoomyardQueue queue = (LoomyardQueue) app.getQueue();
    queue.getAbstractUsersManager().deactivateApplication(app.getUser(), event.getApplicationID());
    queue.apps.remove(app);
    app.stop(event.getFinalState());
    all.remove(event.getApplicationID());
  }

  void addAttempt(AppAttemptAddedSchedulerEvent event) {
    ApplicationAttemptId id = event.getApplicationAttemptId();
    SchedulerApplication<Attempt> app = all.get(id.getApplicationId());
    if (app == null) {
      return;
    }
    LoomyardQueue queue = (LoomyardQueue) app.getQueue();
    Attempt attempt = new Attempt(id, app.getUser(), queue, context, mirror);
    if (event.getTransferStateFromPreviousAttempt() && app.getCurrentAppAttempt() != null) {
      attempt.transferStateFromPreviousAttempt(app.getCurrentAppAttempt());
    }
    if (!attempt.getUnmanagedAM()) {
      attempt.setAMResource(
          context
              .getRMApps()
              .get(id.getApplicationId())
              .getAMResourceRequests()
              .get(0)
              .getCapability());
    }
    app.setCurrentAppAttempt(attempt);
    queue.getMetrics().submitAppAttempt(app.getUser(), app.isUnmanagedAM());
    attempt.announce();
    queue.masters.add(attempt);
    if (!event.getIsAttemptRecovering()) {
      tell(new RMAppAttemptEvent(id, RMAppAttemptEventType.ATTEMPT_ADDED));
    }
  }

  void removeAttempt(AppAttemptRemovedSchedulerEvent event) {
    Attempt attempt = scheduler.running(event.getApplicationAttemptID());
    if (attempt != null) {
      kill(attempt, event.getKeepContainersAcrossAppAttempts());
      attempt.stop(event.getFinalAttemptState());
      attempt.leaf().masters.remove(attempt);
    }
  }

  private void kill(Attempt attempt, boolean keepRunning) {
    for (RMContainer container : attempt.getLiveContainers()) {
      if (!keepRunning || container.getState() != RMContainerState.RUNNING) {
        scheduler.abort(container, SchedulerUtils.COMPLETED_APPLICATION, RMContainerEventType.KILL);
      }
    }
  }

  private void tell(Event<?> event) {
    context.getDispatcher().getEventHandler().handle(event);
  }
}
