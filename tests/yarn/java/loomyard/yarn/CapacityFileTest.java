package loomyard.yarn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.junit.jupiter.api.Test;

class CapacityFileTest {
  private static CapacityFile read(String... settings) throws IOException {
    Configuration conf = new Configuration(false);
    for (String setting : settings) {
      conf.set("yarn.scheduler.capacity." + setting.split("=", 2)[0], setting.split("=", 2)[1]);
    }
    return new CapacityFile(conf);
  }

  private static List<Double> shares(CapacityFile file) {
    return file.queues.stream().skip(1).map(QueueSettings::clusterShare).toList();
  }

  @Test
  void threeKindsOfCapacityMeanTheSame() throws IOException {
    for (List<String> pair :
        List.of(
            List.of("25", " 75.0 "),
            List.of("25%", "75%"),
            List.of("1w", "3W"),
            List.of("[memory=1024,vcores=1]", "[ memory = 3Gi , vcores = 3 ]"))) {
      assertEquals(
          List.of(0.25, 0.75),
          shares(
              read(
                  "root.queues= a,\n b,",
                  "root.a.capacity=" + pair.get(0),
                  "root.b.capacity=" + pair.get(1))));
    }
  }

  @Test
  void childrenInheritFromTheirParent() throws IOException {
    QueueSettings leaf =
        read(
                "root.queues=p",
                "root.p.capacity=100",
                "root.p.maximum-capacity=50",
                "root.p.state=Stopped",
                "root.p.maximum-allocation-mb=2048",
                "root.p.queues=x,y",
                "root.p.x.capacity=50",
                "root.p.y.capacity=50",
                "root.p.y.maximum-capacity=50")
            .queues
            .get(3);
    assertEquals(
        List.of("p.y", 0.25, false, 2048L, 5000),
        List.of(
            leaf.name(),
            leaf.max(),
            leaf.running(),
            leaf.largest().getMemorySize(),
            leaf.maxApps()));
  }

  @Test
  void everySettingThatIsLeftIsListed() throws IOException {
    List<String> left =
        List.of(
            "root.default.user-limit-factor=1",
            "queue-mappings=u:a:b",
            "root.gone.acl_submit_applications= ",
            "root.default.capcity=5");
    String warnings = read(left.toArray(String[]::new)).warnings.toString();
    left.forEach(
        setting ->
            assertTrue(warnings.contains(setting.split("=")[0] + " is not supported"), setting));
    assertEquals(1, read("queue-mappings=", "root.default.maximum-capacity=-1").warnings.size());
  }

  @Test
  void aBadValueNamesItsKey() {
    for (String bad :
        List.of(
            "root.a.capacity=half",
            "root.a.capacity=50,5",
            "root.a.capacity=[memory=50%]",
            "root.a.capacity=[disks=1]",
            "root.a.capacity=[memory]",
            "root.a.maximum-capacity=101",
            "root.a.state=paused",
            "root.queues=a.b",
            "root.queues=a")) {
      String message =
          assertThrows(
                  CapacityFile.BadSetting.class,
                  () -> read("root.queues=a,b", "root.a.capacity=50", "root.b.capacity=50", bad))
              .getMessage();
      assertTrue(
          message.startsWith(
              "capacity-scheduler.xml: yarn.scheduler.capacity." + bad.split("=")[0] + ": "),
          message);
    }
  }
}
