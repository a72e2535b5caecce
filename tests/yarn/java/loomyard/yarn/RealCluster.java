package loomyard.yarn;

import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.HAUtil;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;

/** A ResourceManager and three NodeManagers of 8 GiB that launch real processes, and the daemon. */
final class RealCluster implements AutoCloseable {
  final Loomyard daemon;
  final MiniYARNCluster yarn;
  final Configuration conf;
  final YarnClient client = YarnClient.createYarnClient();

  RealCluster(Path folder, Map<String, String> settings) throws Exception {
    daemon = new Loomyard(folder.resolve("daemon"));
    Configuration site = new YarnConfiguration();
    daemon.plugInto(site);
    """
    yarn.minicluster.fixed.ports=true
    yarn.minicluster.use-rpc=true
    yarn.minicluster.yarn.nodemanager.resource.memory-mb=8192
    yarn.resourcemanager.hostname=127.0.0.1
    yarn.resourcemanager.recovery.enabled=true
    yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms=3000
    yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=200
    yarn.resourcemanager.connect.retry-interval.ms=500
    yarn.resourcemanager.opportunistic-container-allocation.enabled=true
    yarn.nodemanager.opportunistic-containers-max-queue-length=10
    yarn.nodemanager.disk-health-checker.enable=false
    yarn.nodemanager.vmem-check-enabled=false
    yarn.nodemanager.log.retain-seconds=0
    yarn.nodemanager.aux-services=mapreduce_shuffle
    yarn.nodemanager.aux-services.mapreduce_shuffle.class=org.apache.hadoop.mapred.ShuffleHandler
    mapreduce.shuffle.port=0
    mapreduce.framework.name=yarn
    mapreduce.jobhistory.address=
    """
        .lines()
        .forEach(line -> site.set(line.split("=", 2)[0], line.split("=", 2)[1]));
    site.set(YarnConfiguration.FS_RM_STATE_STORE_URI, folder.resolve("state").toUri().toString());
    site.set(MRJobConfig.MR_AM_STAGING_DIR, folder.resolve("staging").toString());
    settings.forEach(site::set);
    QueueMetrics.clearQueueMetrics();
    yarn = new MiniYARNCluster("loomyard", Math.max(1, HAUtil.getRMHAIds(site).size()), 3, 1, 1);
    yarn.init(site);
    yarn.start();
    conf = yarn.getConfig();
    client.init(conf);
    client.start();
    Loomyard.eventually("nodes", () -> daemon.status("/nodes") == 3);
  }

  /** Every container that the active ResourceManager has on a node. */
  List<RMContainer> containers() {
    LoomyardScheduler scheduler =
        (LoomyardScheduler) yarn.getResourceManager().getResourceScheduler();
    return scheduler.getNodeTracker().getAllNodes().stream()
        .flatMap(node -> node.getCopiedListOfRunningContainers().stream())
        .toList();
  }

  @Override
  public void close() {
    client.stop();
    yarn.stop();
    daemon.close();
  }
}
