package loomyard.yarn;

import java.util.Map;
import java.util.Set;
import org.apache.hadoop.security.authorize.AccessControlList;
import org.apache.hadoop.yarn.api.records.QueueACL;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.util.resource.Resources;

/**
 * One queue of {@code capacity-scheduler.xml}, with what it inherits filled in.
 *
 * @param path such as {@code root.prod.web}
 * @param share of its parent's guarantee
 * @param clusterShare of the cluster, likewise
 * @param absolute its guarantee, if that is given in amounts
 * @param max the share of the cluster that it may not pass
 * @param limit the amounts that it may not pass. A zero sets no limit
 * @param largest container. A zero sets no limit
 * @param acls its own, to which those of the queues above it add
 */
record QueueSettings(
    String path,
    double share,
    double clusterShare,
    Resource absolute,
    double max,
    Resource limit,
    Resource largest,
    boolean running,
    boolean fair,
    double masterShare,
    int maxApps,
    Map<QueueACL, AccessControlList> acls,
    Set<String> labels,
    String defaultLabel) {
  static final String ROOT = "root";

  /** What the daemon calls it. */
  String name() {
    return path.substring(path.indexOf('.') + 1);
  }

  String shortName() {
    return path.substring(path.lastIndexOf('.') + 1);
  }

  String parent() {
    return path.substring(0, Math.max(0, path.lastIndexOf('.')));
  }

  /** The smaller of each amount, where a zero in the cap means none. */
  static Resource capped(Resource amounts, Resource cap) {
    Resource result = Resources.clone(amounts);
    for (int index = 0; index < cap.getResources().length; index++) {
      long most = cap.getResourceInformation(index).getValue();
      if (most > 0 && most < amounts.getResourceInformation(index).getValue()) {
        result.setResourceValue(index, most);
      }
    }
    return result;
  }
}
