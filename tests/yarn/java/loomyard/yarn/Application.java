package loomyard.yarn;

import static loomyard.yarn.Loomyard.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.service.AbstractService;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.api.records.ExecutionTypeRequest;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.UpdateContainerRequest;
import org.apache.hadoop.yarn.api.records.UpdatedContainer;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.NMTokenCache;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMApp;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptState;
import org.apache.hadoop.yarn.util.Records;

/** An unmanaged application master, written with Hadoop's own AMRMClient and NMClient. */
final class Application {
  final AMRMClient<AMRMClient.ContainerRequest> manager = AMRMClient.createAMRMClient();
  final NMClient nodes = NMClient.createNMClient();
  final List<UpdatedContainer> updates = new ArrayList<>();
  final RealCluster cluster;

  Application(RealCluster cluster) throws Exception {
    this.cluster = cluster;
    ApplicationSubmissionContext submission =
        cluster.client.createApplication().getApplicationSubmissionContext();
    submission.setUnmanagedAM(true);
    submission.setApplicationName("own master");
    submission.setAMContainerSpec(Records.newRecord(ContainerLaunchContext.class));
    ApplicationId id = cluster.client.submitApplication(submission);
    RMApp app = cluster.yarn.getResourceManager().getRMContext().getRMApps().get(id);
    eventually(
        "a launch",
        () ->
            app.getCurrentAppAttempt() != null
                && app.getCurrentAppAttempt().getAppAttemptState() == RMAppAttemptState.LAUNCHED);
    var token = cluster.client.getAMRMToken(id);
    token.setService(ClientRMProxy.getAMRMTokenService(cluster.conf));
    UserGroupInformation identity = UserGroupInformation.createRemoteUser(id.toString());
    identity.addToken(token);
    NMTokenCache tokens = new NMTokenCache();
    manager.setNMTokenCache(tokens);
    nodes.setNMTokenCache(tokens);
    identity.doAs(
        (PrivilegedExceptionAction<?>)
            () -> {
              for (AbstractService service : List.of(manager, nodes)) {
                service.init(cluster.conf);
                service.start();
              }
              return manager.registerApplicationMaster("localhost", 0, "");
            });
  }

  static Resource gib(int count) {
    return Resource.newInstance(count * 1024L, 1);
  }

  Container launch(ExecutionType type, String command) throws Exception {
    AMRMClient.ContainerRequest request =
        AMRMClient.ContainerRequest.newBuilder()
            .capability(gib(1))
            .priority(Priority.newInstance(type.ordinal()))
            .executionTypeRequest(ExecutionTypeRequest.newInstance(type, true))
            .build();
    manager.addContainerRequest(request);
    List<Container> granted = new ArrayList<>();
    eventually("a container", () -> granted.addAll(manager.allocate(0).getAllocatedContainers()));
    manager.removeContainerRequest(request);
    nodes.startContainer(
        granted.get(0),
        ContainerLaunchContext.newInstance(
            Map.of(), Map.of(), List.of(command), Map.of(), null, Map.of()));
    return granted.get(0);
  }

  Container change(
      Container container, ContainerUpdateType type, Resource size, ExecutionType execution)
      throws Exception {
    manager.requestContainerUpdate(
        container,
        UpdateContainerRequest.newInstance(
            container.getVersion(), container.getId(), type, size, execution));
    return next(type);
  }

  Container next(ContainerUpdateType type) throws Exception {
    eventually(
        "a change: " + type, () -> updates.addAll(manager.allocate(0).getUpdatedContainers()));
    assertEquals(List.of(type), updates.stream().map(UpdatedContainer::getUpdateType).toList());
    return updates.remove(0).getContainer();
  }

  /** As its NodeManager and the daemon see it. It must be the only guaranteed one. */
  void expect(Container container, int size, ExecutionType type) throws Exception {
    eventually(
        "the NodeManager to have " + size + " GiB, " + type,
        () -> {
          ContainerStatus status =
              nodes.getContainerStatus(container.getId(), container.getNodeId());
          return status.getState() == ContainerState.RUNNING
              && status.getCapability().equals(gib(size))
              && status.getExecutionType() == type;
        });
    cluster.daemon.assertLedgersAgree();
    assertEquals(
        type == ExecutionType.GUARANTEED ? (long) size << 30 : 0,
        cluster.daemon.status("/charge/memory"));
    assertEquals(
        type == ExecutionType.GUARANTEED ? size * 1024 : 0,
        cluster
            .yarn
            .getResourceManager()
            .getResourceScheduler()
            .getRootQueueMetrics()
            .getAllocatedMB());
  }

  void finish() throws Exception {
    manager.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
    nodes.stop();
    manager.stop();
  }
}
