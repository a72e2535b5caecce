package loomyard.yarn;

import static loomyard.yarn.Application.gib;
import static loomyard.yarn.Loomyard.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.client.cli.ApplicationCLI;
import org.apache.hadoop.yarn.client.cli.QueueCLI;
import org.apache.hadoop.yarn.client.cli.RMAdminCLI;
import org.apache.hadoop.yarn.client.cli.YarnCLI;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerState;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Applications written with Hadoop's own AMRMClient and NMClient, on a real cluster. */
class ClientsTest {
  @TempDir Path folder;

  @Test
  void containersAreResizedPromotedAndDemoted() throws Exception {
    try (RealCluster cluster =
        new RealCluster(
            folder, Map.of(YarnConfiguration.RM_CONTAINER_ALLOC_EXPIRY_INTERVAL_MS, "9000"))) {
      Application app = new Application(cluster);
      Container container = app.launch(ExecutionType.GUARANTEED, "sleep 600");
      app.expect(container, 1, ExecutionType.GUARANTEED);
      eventually(
          "a heartbeat", () -> cluster.containers().get(0).getState() == RMContainerState.RUNNING);

      container = app.change(container, ContainerUpdateType.INCREASE_RESOURCE, gib(4), null);
      app.nodes.updateContainerResource(container);
      app.expect(container, 4, ExecutionType.GUARANTEED);
      container = app.change(container, ContainerUpdateType.DECREASE_RESOURCE, gib(2), null);
      app.expect(container, 2, ExecutionType.GUARANTEED);

      // This token is never used. YARN's own rollback would leave it, since 4 was confirmed last.
      assertEquals(
          gib(3),
          app.change(container, ContainerUpdateType.INCREASE_RESOURCE, gib(3), null).getResource());
      container = app.next(ContainerUpdateType.DECREASE_RESOURCE);
      assertEquals(List.of(gib(2), 4), List.of(container.getResource(), container.getVersion()));
      app.expect(container, 2, ExecutionType.GUARANTEED);

      container =
          app.change(
              container,
              ContainerUpdateType.DEMOTE_EXECUTION_TYPE,
              null,
              ExecutionType.OPPORTUNISTIC);
      app.nodes.updateContainerResource(container);
      app.expect(container, 2, ExecutionType.OPPORTUNISTIC);

      Container spare = app.launch(ExecutionType.OPPORTUNISTIC, "sleep 600");
      app.expect(spare, 1, ExecutionType.OPPORTUNISTIC);
      spare =
          app.change(
              spare, ContainerUpdateType.PROMOTE_EXECUTION_TYPE, null, ExecutionType.GUARANTEED);
      app.nodes.updateContainerResource(spare);
      app.expect(spare, 1, ExecutionType.GUARANTEED);

      app.finish();
      eventually("empty books", () -> cluster.daemon.status("/containers/live") == 0);
      cluster.daemon.assertLedgersAgree();
    }
  }

  @Test
  void hadoopsToolsWork() throws Exception {
    try (RealCluster cluster = new RealCluster(folder, Map.of())) {
      Application app = new Application(cluster);
      app.launch(ExecutionType.GUARANTEED, "sleep 600");
      assertTrue(print(cluster, new ApplicationCLI(), "application -list").contains("own master"));
      assertTrue(print(cluster, new QueueCLI(), "-status default").contains("Capacity : 100.0"));
      assertEquals(0, new RMAdminCLI(cluster.conf).run(new String[] {"-refreshQueues"}));
      app.finish();
      cluster.daemon.assertLedgersAgree();
    }
  }

  private static String print(RealCluster cluster, YarnCLI tool, String words) throws Exception {
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    tool.setConf(cluster.conf);
    tool.setSysOutPrintStream(new PrintStream(printed, true, StandardCharsets.UTF_8));
    assertEquals(0, tool.run(words.split(" ")));
    return printed.toString(StandardCharsets.UTF_8);
  }

  @Test
  void aSplitReportsBothArmsAcrossARestart() throws Exception {
    try (RealCluster cluster = new RealCluster(folder, Map.of())) {
      cluster.daemon.run("experiment start packing best-fit --kind split --share 0.5");
      Application lasting = new Application(cluster);
      lasting.launch(ExecutionType.GUARANTEED, "sleep 600");
      cluster.daemon.settle();
      cluster.daemon.close();
      cluster.daemon.start();
      int[] apps = {1};
      Callable<JsonNode> arms = () -> cluster.daemon.run("experiment status packing").get("arms");
      eventually(
          "two applications in each arm",
          () -> {
            Application app = new Application(cluster);
            app.launch(ExecutionType.GUARANTEED, "true");
            app.finish();
            apps[0]++;
            return arms.call().findValues("measured").stream()
                .allMatch(count -> count.asInt() >= 2);
          });
      lasting.finish();
      eventually(
          "each to be measured once",
          () ->
              arms.call().findValues("measured").stream().mapToInt(JsonNode::asInt).sum()
                  == apps[0]);
      assertEquals(
          apps[0], arms.call().findValues("assigned").stream().mapToInt(JsonNode::asInt).sum());
      assertTrue(
          cluster
              .daemon
              .run("experiment status packing")
              .at("/differences/0/candidate")
              .isNumber());
      cluster.daemon.assertLedgersAgree();
    }
  }
}
