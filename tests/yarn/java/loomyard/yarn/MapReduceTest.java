package loomyard.yarn;

import static loomyard.yarn.Loomyard.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.TypeConverter;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerState;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Hadoop's own word count, on a real cluster. */
class MapReduceTest {
  private static final int MAPS = 9;

  @TempDir Path folder;

  /** File N has the word "all" twice, and "some" N times. Three maps run at a time. */
  private Job submit(RealCluster cluster) throws Exception {
    Path input = Files.createDirectories(folder.resolve("input"));
    for (int file = 1; file <= MAPS; file++) {
      Files.writeString(input.resolve("part" + file), "all all\n" + "some ".repeat(file));
    }
    Configuration conf = new Configuration(cluster.conf);
    conf.setInt(MRJobConfig.JOB_RUNNING_MAP_LIMIT, 3);
    conf.setFloat(MRJobConfig.COMPLETED_MAPS_FOR_REDUCE_SLOWSTART, 1);
    conf.setInt(MRJobConfig.MR_AM_TO_RM_HEARTBEAT_INTERVAL_MS, 200);
    // The master's node is then always the fullest, and has room for the rest.
    conf.setInt(MRJobConfig.MR_AM_VMEM_MB, 3072);
    for (String options :
        List.of(
            MRJobConfig.MR_AM_COMMAND_OPTS,
            MRJobConfig.MAP_JAVA_OPTS,
            MRJobConfig.REDUCE_JAVA_OPTS)) {
      conf.set(
          options,
          "-Xmx400m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC --add-opens=java.base/java.lang=ALL-UNNAMED");
    }
    Job job = Job.getInstance(conf, "word count");
    job.setMapperClass(TokenCounterMapper.class);
    job.setReducerClass(IntSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    FileInputFormat.setInputPaths(job, input.toUri().toString());
    job.getConfiguration()
        .set(FileOutputFormat.OUTDIR, folder.resolve("output").toUri().toString());
    job.submit();
    return job;
  }

  private static boolean isOver(RealCluster cluster, Job job) throws Exception {
    return report(cluster, job).getFinalApplicationStatus() != FinalApplicationStatus.UNDEFINED;
  }

  private static ApplicationReport report(RealCluster cluster, Job job) throws Exception {
    return cluster.client.getApplicationReport(TypeConverter.toYarn(job.getJobID()).getAppId());
  }

  private void assertSucceeded(RealCluster cluster, Job job) throws Exception {
    ApplicationReport report = report(cluster, job);
    assertEquals(
        FinalApplicationStatus.SUCCEEDED,
        report.getFinalApplicationStatus(),
        report.getDiagnostics());
    assertEquals(1, report.getCurrentApplicationAttemptId().getAttemptId());
    assertEquals("all\t18\nsome\t45\n", Files.readString(folder.resolve("output/part-r-00000")));
    eventually(
        "empty books", () -> cluster.daemon.status("/apps") == 0 && cluster.containers().isEmpty());
    assertEquals(0, cluster.daemon.status("/charge/memory"));
    cluster.daemon.assertLedgersAgree();
  }

  @Test
  void aSwapInMidJobMovesTheContainers() throws Exception {
    try (RealCluster cluster = new RealCluster(folder, Map.of())) {
      cluster.daemon.run("policy push least-allocated+no-reuse+no-delay");
      Job job = submit(cluster);
      eventually("the master and three maps", () -> cluster.containers().size() >= 4);
      assertEquals(3, cluster.containers().stream().map(RMContainer::getNodeId).distinct().count());
      cluster.daemon.run("policy push best-fit");
      long swapped = System.currentTimeMillis();
      Map<ContainerId, NodeId> later = new HashMap<>();

      eventually(
          "the job to end",
          () -> {
            cluster.containers().stream()
                .filter(each -> each.getCreationTime() > swapped)
                .forEach(each -> later.put(each.getContainerId(), each.getNodeId()));
            return isOver(cluster, job);
          });
      assertTrue(later.size() >= 3, later.toString());
      assertEquals(1, Set.copyOf(later.values()).size(), later.toString());

      assertSucceeded(cluster, job);
    }
  }

  @Test
  void theJobOutlivesTheDaemonAndTheResourceManager() throws Exception {
    try (RealCluster cluster = new RealCluster(folder, Map.of())) {
      Job job = submit(cluster);
      eventually("the master and three maps", () -> cluster.containers().size() >= 4);
      cluster.daemon.close();
      eventually("those maps to end, with none to follow", () -> cluster.containers().size() == 1);
      cluster.daemon.start();
      eventually(
          "more maps",
          () ->
              cluster.containers().stream()
                      .filter(each -> each.getState() == RMContainerState.RUNNING)
                      .count()
                  >= 3);
      cluster.yarn.restartResourceManager(0);
      assertFalse(isOver(cluster, job));
      eventually("the job to end", () -> isOver(cluster, job));
      assertEquals(2, cluster.daemon.status("/link/rebuilds"));
      assertSucceeded(cluster, job);
    }
  }
}
