package loomyard.yarn;

import java.util.Set;
import java.util.function.Consumer;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.nodelabels.RMNodeLabelsManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerUtils;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeResourceUpdateSchedulerEvent;

/** NodeManagers come, change and go. Every method needs the scheduler's lock. */
final class Nodes {
  private final LoomyardScheduler scheduler;
  private final Mirror mirror;
  private final SchedulerLock lock;
  private final RMContext context;

  Nodes(LoomyardScheduler scheduler, Mirror mirror, SchedulerLock lock, RMContext context) {
    this.scheduler = scheduler;
    this.mirror = mirror;
    this.lock = lock;
    this.context = context;
  }

  void add(NodeAddedSchedulerEvent event) {
    RMNode added = event.getAddedRMNode();
    remove(added);
    RMNodeLabelsManager labels = context.getNodeLabelManager();
    labels.activateNode(added.getNodeID(), added.getTotalCapability());
    boolean usePort =
        scheduler
            .getConfig()
            .getBoolean(YarnConfiguration.RM_SCHEDULER_INCLUDE_PORT_IN_NODE_NAME, false);
    Node node =
        new Node(
            added,
            usePort,
            labels.getLabelsOnNode(added.getNodeID()),
            mirror,
            lock,
            scheduler.getSchedulerApplications());
    scheduler.getNodeTracker().addNode(node);
    node.announce();
    scheduler.recoverContainersOnNode(event.getContainerReports(), added);
  }

  void remove(RMNode removed) {
    Node node = scheduler.getSchedulerNode(removed.getNodeID());
    if (node == null) {
      return;
    }
    for (RMContainer container : node.getCopiedListOfRunningContainers()) {
      scheduler.abort(container, SchedulerUtils.LOST_CONTAINER, RMContainerEventType.KILL);
    }
    node.lose();
    scheduler.getNodeTracker().removeNode(node.getNodeID());
    context.getNodeLabelManager().deactivateNode(node.getNodeID());
  }

  void heard(RMNode node) {
    ifPresent(node.getNodeID(), Node::heard);
  }

  void resize(NodeResourceUpdateSchedulerEvent event) {
    scheduler.updateNodeResource(event.getRMNode(), event.getResourceOption());
    ifPresent(event.getRMNode().getNodeID(), Node::announce);
  }

  void relabel(NodeId id, Set<String> labels) {
    ifPresent(
        id,
        node -> {
          node.updateLabels(labels);
          node.announce();
        });
  }

  private void ifPresent(NodeId id, Consumer<Node> work) {
    Node node = scheduler.getSchedulerNode(id);
    if (node != null) {
      work.accept(node);
    }
  }
}
