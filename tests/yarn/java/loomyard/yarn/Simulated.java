package loomyard.yarn;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.lang.reflect.Method;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.CommonConfigurationKeysPublic;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.net.AbstractDNSToSwitchMapping;
import org.apache.hadoop.net.DNSToSwitchMapping;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.AsyncDispatcher;
import org.apache.hadoop.yarn.event.Dispatcher;
import org.apache.hadoop.yarn.event.Event;
import org.apache.hadoop.yarn.server.api.protocolrecords.NodeHeartbeatRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.api.protocolrecords.UnRegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.api.records.NodeHealthStatus;
import org.apache.hadoop.yarn.server.api.records.NodeStatus;
import org.apache.hadoop.yarn.server.resourcemanager.ClientRMService;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.amlauncher.AMLauncherEvent;
import org.apache.hadoop.yarn.server.resourcemanager.amlauncher.ApplicationMasterLauncher;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMApp;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMAppState;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttempt;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptState;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.util.RackResolver;
import org.apache.hadoop.yarn.util.Records;
import org.apache.hadoop.yarn.util.YarnVersionInfo;

/**
 * A real ResourceManager, whose NodeManagers and application masters are played in this process.
 */
final class Simulated implements AutoCloseable {
  final LinkedBlockingQueue<Event<?>> events = new LinkedBlockingQueue<>();
  final ResourceManager manager;

  Simulated(Configuration conf) throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true);
    QueueMetrics.clearQueueMetrics();
    for (String address :
        List.of("address", "scheduler.address", "resource-tracker.address", "admin.address")) {
      conf.set(YarnConfiguration.RM_PREFIX + address, "127.0.0.1:0");
    }
    // Hadoop would keep the racks of the first cluster in this process.
    Method reset = RackResolver.class.getDeclaredMethod("reset");
    reset.setAccessible(true);
    reset.invoke(null);
    conf.setClass(
        CommonConfigurationKeysPublic.NET_TOPOLOGY_NODE_SWITCH_MAPPING_IMPL_KEY,
        Racks.class,
        DNSToSwitchMapping.class);
    manager =
        new ResourceManager() {
          @Override
          @SuppressWarnings({"unchecked", "rawtypes"})
          protected Dispatcher createDispatcher() {
            return new AsyncDispatcher((LinkedBlockingQueue) events);
          }

          @Override
          protected ApplicationMasterLauncher createAMLauncher() {
            return new ApplicationMasterLauncher(getRMContext()) {
              @Override
              public void handle(AMLauncherEvent event) {
                // There is no NodeManager to launch on.
              }
            };
          }

          @Override
          protected void startWepApp() {
            // They are slow to start, so only a test that gives them an address has them.
            if (conf.get(YarnConfiguration.RM_WEBAPP_ADDRESS).startsWith("127.")) {
              super.startWepApp();
            }
          }
        };
    manager.init(new YarnConfiguration(conf));
    manager.start();
  }

  /** Host 127.0.R.N is in rack /R. */
  public static final class Racks extends AbstractDNSToSwitchMapping {
    @Override
    public List<String> resolve(List<String> hosts) {
      return hosts.stream()
          .map(host -> host.startsWith("127.0.") ? "/" + host.split("\\.")[2] : "/default-rack")
          .toList();
    }

    @Override
    public void reloadCachedMappings() {
      // Nothing is cached.
    }

    @Override
    public void reloadCachedMappings(List<String> hosts) {
      // Nothing is cached.
    }
  }

  /** An address on loopback, so that nothing is looked up. */
  static String hostName(int rack, int number) {
    return "127.0." + rack + "." + number;
  }

  Host host(String name, int gib) throws Exception {
    return new Host(NodeId.newInstance(name, 1), Resource.newInstance(gib * 1024L, gib));
  }

  /** With no size, its application master is unmanaged. */
  RMApp submit(String user, String queue, Resource master) throws Exception {
    ClientRMService clients = manager.getClientRMService();
    ApplicationId id =
        clients.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
    ApplicationSubmissionContext submission =
        ApplicationSubmissionContext.newInstance(
            id,
            "test",
            queue,
            null,
            Records.newRecord(ContainerLaunchContext.class),
            master == null,
            true,
            1,
            master);
    UserGroupInformation.createRemoteUser(user)
        .doAs(
            (PrivilegedExceptionAction<?>)
                () -> clients.submitApplication(SubmitApplicationRequest.newInstance(submission)));
    RMApp app = manager.getRMContext().getRMApps().get(id);
    Loomyard.eventually(
        "a verdict on " + id, () -> app.getState().compareTo(RMAppState.ACCEPTED) >= 0);
    return app;
  }

  Master master(String queue) throws Exception {
    return new Master(submit("user", queue, null));
  }

  static ResourceRequest row(int priority, String place, int gib, int count, boolean relax) {
    return ResourceRequest.newInstance(
        Priority.newInstance(priority), place, Resource.newInstance(gib * 1024L, 1), count, relax);
  }

  @Override
  public void close() {
    manager.stop();
  }

  final class Host {
    final NodeId id;
    private int responseId;

    Host(NodeId id, Resource size) throws Exception {
      this.id = id;
      manager
          .getResourceTrackerService()
          .registerNodeManager(
              RegisterNodeManagerRequest.newInstance(
                  id, 2, size, YarnVersionInfo.getVersion(), null, null));
    }

    void beat(ContainerStatus... containers) throws Exception {
      NodeStatus status =
          NodeStatus.newInstance(
              id,
              responseId,
              List.of(containers),
              List.of(),
              NodeHealthStatus.newInstance(true, "", 0),
              null,
              null,
              null);
      RMContext context = manager.getRMContext();
      NodeHeartbeatRequest request =
          NodeHeartbeatRequest.newInstance(
              status,
              context.getContainerTokenSecretManager().getCurrentKey(),
              context.getNMTokenSecretManager().getCurrentKey(),
              null);
      responseId = manager.getResourceTrackerService().nodeHeartbeat(request).getResponseId();
    }

    void leave() throws Exception {
      manager
          .getResourceTrackerService()
          .unRegisterNodeManager(UnRegisterNodeManagerRequest.newInstance(id));
    }
  }

  final class Master {
    final List<Container> granted = new ArrayList<>();

    /** For the benchmark to count in. */
    int owed;

    private final UserGroupInformation identity;
    private int responseId;

    Master(RMApp app) throws Exception {
      Loomyard.eventually(
          "a launch",
          () ->
              app.getCurrentAppAttempt() != null
                  && app.getCurrentAppAttempt().getAppAttemptState() == RMAppAttemptState.LAUNCHED);
      RMAppAttempt attempt = app.getCurrentAppAttempt();
      identity = UserGroupInformation.createRemoteUser(attempt.getAppAttemptId().toString());
      identity.addTokenIdentifier(attempt.getAMRMToken().decodeIdentifier());
      identity.doAs(
          (PrivilegedExceptionAction<?>)
              () ->
                  manager
                      .getApplicationMasterService()
                      .registerApplicationMaster(
                          RegisterApplicationMasterRequest.newInstance("", 0, "")));
    }

    AllocateResponse send(AllocateRequest.AllocateRequestBuilder request) throws Exception {
      AllocateResponse response =
          identity.doAs(
              (PrivilegedExceptionAction<AllocateResponse>)
                  () ->
                      manager
                          .getApplicationMasterService()
                          .allocate(request.responseId(responseId).build()));
      responseId = response.getResponseId();
      granted.addAll(response.getAllocatedContainers());
      return response;
    }

    AllocateResponse ask(ResourceRequest... rows) throws Exception {
      return send(AllocateRequest.newBuilder().askList(List.of(rows)));
    }

    /** The hosts of the next containers, which must be exactly this many. */
    List<String> await(int count) throws Exception {
      Loomyard.eventually(count + " containers", () -> ask() != null && granted.size() >= count);
      List<String> hosts =
          granted.stream().map(each -> each.getNodeId().getHost()).sorted().toList();
      assertEquals(count, hosts.size());
      granted.clear();
      return hosts;
    }
  }
}
