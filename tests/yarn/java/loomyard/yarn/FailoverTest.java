package loomyard.yarn;

import static loomyard.yarn.Application.gib;
import static loomyard.yarn.Loomyard.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.conf.HAUtil;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.AdminService;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerState;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Two ResourceManagers that share a state store and a daemon. */
class FailoverTest {
  private static final StateChangeRequestInfo BY_HAND =
      new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER);

  @TempDir Path folder;
  private RealCluster cluster;

  @BeforeEach
  void start() throws Exception {
    Map<String, String> settings = new HashMap<>();
    settings.put(YarnConfiguration.RM_HA_ENABLED, "true");
    settings.put(YarnConfiguration.RM_HA_IDS, "rm1,rm2");
    settings.put(YarnConfiguration.AUTO_FAILOVER_ENABLED, "false");
    int port = 18_000;
    for (String id : Set.of("rm1", "rm2")) {
      for (String key : YarnConfiguration.getServiceAddressConfKeys(new YarnConfiguration())) {
        settings.put(HAUtil.addSuffix(key, id), "127.0.0.1:" + port++);
      }
    }
    cluster = new RealCluster(folder, settings);
  }

  @AfterEach
  void stop() {
    cluster.close();
  }

  @Test
  void anApplicationOutlivesAFailoverAndAFailback() throws Exception {
    Application app = new Application(cluster);
    Container first = launch(app);
    awaitRunning(first);
    grow(app, first, 2);
    assertBooks(1, 2);

    admin(0).transitionToStandby(BY_HAND);
    eventually("no link", () -> links() == 0);
    admin(1).transitionToActive(BY_HAND);
    Container second = launch(app);
    awaitRunning(first, second);
    assertBooks(2, 3);

    // As after a long pause, the one that is replaced does not know it yet.
    admin(0).transitionToActive(BY_HAND);
    eventually("it to be refused", () -> link(1).contains("became active later"));
    admin(1).transitionToStandby(BY_HAND);
    eventually("one link", () -> links() == 1);
    Container third = launch(app);
    awaitRunning(first, second, third);
    assertBooks(3, 4);

    grow(app, second, 4);
    app.manager.releaseAssignedContainer(first.getId());
    app.manager.allocate(0);
    awaitRunning(second, third);
    assertBooks(3, 5);
    app.finish();
    eventually(
        "empty books", () -> cluster.daemon.status("/apps") == 0 && cluster.containers().isEmpty());
    assertBooks(3, 0);
  }

  private static Container launch(Application app) throws Exception {
    return app.launch(ExecutionType.GUARANTEED, "sleep 600");
  }

  private static void grow(Application app, Container container, int size) throws Exception {
    Container grown = app.change(container, ContainerUpdateType.INCREASE_RESOURCE, gib(size), null);
    app.nodes.updateContainerResource(grown);
  }

  private void awaitRunning(Container... containers) throws Exception {
    Map<ContainerId, RMContainerState> wanted =
        Stream.of(containers)
            .collect(Collectors.toMap(Container::getId, each -> RMContainerState.RUNNING));
    eventually(
        "just " + wanted,
        () ->
            cluster.containers().stream()
                .collect(Collectors.toMap(RMContainer::getContainerId, RMContainer::getState))
                .equals(wanted));
  }

  /** A standby that called the daemon would have caused a rebuild of its own. */
  private void assertBooks(int activations, long chargedGib) throws Exception {
    cluster.daemon.assertLedgersAgree();
    assertEquals(activations, cluster.daemon.status("/link/rebuilds"));
    assertEquals(chargedGib << 30, cluster.daemon.status("/charge/memory"));
  }

  private AdminService admin(int manager) {
    return cluster.yarn.getResourceManager(manager).getRMContext().getRMAdminService();
  }

  private String link(int manager) {
    return ((LoomyardScheduler) cluster.yarn.getResourceManager(manager).getResourceScheduler())
        .describeLink();
  }

  private static long links() {
    return Thread.getAllStackTraces().keySet().stream().filter(Link.class::isInstance).count();
  }
}
