package loomyard.yarn;

import static loomyard.yarn.Loomyard.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Path;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The link to a daemon that serves HTTPS. */
class HttpsTest {
  @TempDir Path folder;

  private static Simulated trusting(Path certificate, Loomyard daemon) throws Exception {
    Configuration conf = new YarnConfiguration();
    daemon.plugInto(conf);
    conf.set("yarn.scheduler.loomyard.ca-file", certificate.toString());
    return new Simulated(conf);
  }

  @Test
  void onlyATrustedDaemonIsCalled() throws Exception {
    Path certificate = Loomyard.certify(folder.resolve("daemon.pem"));
    try (Loomyard daemon = new Loomyard(folder, certificate)) {
      try (Simulated cluster = trusting(Loomyard.certify(folder.resolve("other.pem")), daemon)) {
        LoomyardScheduler scheduler = (LoomyardScheduler) cluster.manager.getResourceScheduler();
        eventually("a refusal", () -> scheduler.describeLink().contains("SSLHandshakeException"));
        assertEquals(0, daemon.status("/link/rebuilds"));
      }
      try (Simulated cluster = trusting(certificate, daemon)) {
        String host = Simulated.hostName(1, 1);
        cluster.host(host, 8);
        Simulated.Master master = cluster.master("default");
        master.ask(Simulated.row(1, "*", 1, 1, true));
        assertEquals(List.of(host), master.await(1));
        daemon.assertLedgersAgree();
      }
    }
  }
}
