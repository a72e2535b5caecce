package loomyard.yarn;

import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.apache.commons.lang3.math.NumberUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.authorize.AccessControlList;
import org.apache.hadoop.util.StringUtils;
import org.apache.hadoop.yarn.api.records.QueueACL;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceInformation;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.exceptions.YarnRuntimeException;
import org.apache.hadoop.yarn.nodelabels.CommonNodeLabelsManager;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.util.UnitsConversionUtil;
import org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator;
import org.apache.hadoop.yarn.util.resource.DominantResourceCalculator;
import org.apache.hadoop.yarn.util.resource.ResourceCalculator;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;
import org.apache.hadoop.yarn.util.resource.Resources;

/** Reads the queues from {@code capacity-scheduler.xml}, and lists every setting that it leaves. */
final class CapacityFile {
  private static final String PREFIX = "yarn.scheduler.capacity.";
  private static final double TOLERANCE = 0.001;
  private static final int DEEPEST = 16;

  final ResourceCalculator calculator;

  /** Each after its parent. */
  final List<QueueSettings> queues = new ArrayList<>();

  final List<String> warnings = new ArrayList<>();

  /** What has not been read yet. */
  private final Map<String, String> unread;

  private final double masterShare;
  private final int maxApps;

  /** A setting that cannot be used. */
  static final class BadSetting extends IOException {
    private static final long serialVersionUID = 1;

    BadSetting(String key, String cause) {
      super(YarnConfiguration.CS_CONFIGURATION_FILE + ": " + PREFIX + key + ": " + cause);
    }
  }

  private enum Mode {
    PERCENT,
    WEIGHT,
    ABSOLUTE
  }

  private record Capacity(Mode mode, double amount, Resource absolute) {}

  static CapacityFile load(Configuration site, RMContext context) throws IOException {
    Configuration conf = new Configuration(site);
    try (InputStream file =
        context
            .getConfigurationProvider()
            .getConfigurationInputStream(conf, YarnConfiguration.CS_CONFIGURATION_FILE)) {
      if (file != null) {
        conf.addResource(file, YarnConfiguration.CS_CONFIGURATION_FILE);
      }
      return new CapacityFile(conf);
    } catch (YarnException | RuntimeException unreadable) {
      throw new IOException(
          YarnConfiguration.CS_CONFIGURATION_FILE + ": " + unreadable.getMessage(), unreadable);
    }
  }

  CapacityFile(Configuration conf) throws BadSetting {
    unread = new TreeMap<>(conf.getPropsWithPrefix(PREFIX));
    calculator =
        text("resource-calculator", "").endsWith("DominantResourceCalculator")
            ? new DominantResourceCalculator()
            : new DefaultResourceCalculator();
    masterShare = number("maximum-am-resource-percent", 0.1, 1);
    maxApps = (int) number("maximum-applications", 10_000, Integer.MAX_VALUE);
    if (unread.putIfAbsent("root.queues", "default") == null) {
      unread.putIfAbsent("root.default.capacity", "100");
    }
    // The root's capacity is the cluster, whatever the file says.
    unread.remove("root.capacity");
    Resource none = Resources.none();
    read(
        QueueSettings.ROOT,
        1,
        null,
        new QueueSettings(
            "",
            1,
            1,
            null,
            1,
            none,
            none,
            true,
            false,
            masterShare,
            maxApps,
            Map.of(),
            Set.of(CommonNodeLabelsManager.ANY),
            null));
    unread.forEach(
        (key, value) -> {
          if (!value.isBlank() || key.contains("acl")) {
            warnings.add(PREFIX + key + " is not supported, and has no effect");
          }
        });
    warnings.add("There are no limits for each user, not even CapacityScheduler's default ones");
    warnOfSite(conf);
  }

  private void warnOfSite(Configuration conf) {
    Map.of(
            YarnConfiguration.RM_SCHEDULER_ENABLE_MONITORS, "false",
            YarnConfiguration.RM_RESERVATION_SYSTEM_ENABLE, "false",
            YarnConfiguration.MAX_CLUSTER_LEVEL_APPLICATION_PRIORITY, "0",
            YarnConfiguration.SCHEDULER_CONFIGURATION_STORE_CLASS, "file",
            YarnConfiguration.RM_PLACEMENT_CONSTRAINTS_HANDLER, "disabled")
        .forEach(
            (key, off) -> {
              if (!conf.getTrimmed(key, off).equalsIgnoreCase(off)) {
                warnings.add(key + " is not supported, and has no effect");
              }
            });
  }

  private void read(String path, double share, Resource absolute, QueueSettings parent)
      throws BadSetting {
    String at = path + ".";
    String maxKey = at + "maximum-capacity";
    boolean absoluteMax = unread.getOrDefault(maxKey, "").trim().startsWith("[");
    double maxShare = absoluteMax ? 1 : number(maxKey, 100, 100) / 100;
    Resource limit =
        absoluteMax
            ? amounts(maxKey, text(maxKey, ""))
            : Resources.multiplyAndRoundUp(parent.limit(), maxShare);
    Resource largest =
        Resources.createResource(
            (long)
                number(
                    at + "maximum-allocation-mb", parent.largest().getMemorySize(), Long.MAX_VALUE),
            (int)
                number(
                    at + "maximum-allocation-vcores",
                    parent.largest().getVirtualCores(),
                    Integer.MAX_VALUE));
    boolean running = "running".equals(choice(at + "state", "running", "stopped"));
    boolean leaf = unread.getOrDefault(at + "queues", "").isBlank();
    boolean fair = leaf && "fair".equals(choice(at + "ordering-policy", "fifo", "fair"));
    String everyone = QueueSettings.ROOT.equals(path) ? "*" : " ";
    Map<QueueACL, AccessControlList> acls =
        Map.of(
            QueueACL.SUBMIT_APPLICATIONS,
            acl(at + "acl_submit_applications", everyone),
            QueueACL.ADMINISTER_QUEUE,
            acl(at + "acl_administer_queue", everyone));
    String labels = unread.remove(at + "accessible-node-labels");
    double clusterShare = parent.clusterShare() * share;
    // A queue with no guarantee may still run applications, on what others leave.
    double apps =
        leaf
            ? number(
                at + "maximum-applications",
                Math.ceil(maxApps * (clusterShare > 0 ? clusterShare : 1)),
                Integer.MAX_VALUE)
            : maxApps;
    QueueSettings queue =
        new QueueSettings(
            path,
            share,
            clusterShare,
            absolute,
            parent.max() * maxShare,
            limit,
            largest,
            running && parent.running(),
            fair,
            leaf ? number(at + "maximum-am-resource-percent", masterShare, 1) : masterShare,
            (int) apps,
            acls,
            labels == null
                ? parent.labels()
                : Set.copyOf(StringUtils.getTrimmedStringCollection(labels)),
            text(at + "default-node-label-expression", parent.defaultLabel()));
    queues.add(queue);
    readChildren(queue);
  }

  private void readChildren(QueueSettings parent) throws BadSetting {
    String key = parent.path() + ".queues";
    Map<String, Capacity> children = new LinkedHashMap<>();
    for (String name : StringUtils.getTrimmedStringCollection(text(key, ""))) {
      String path = parent.path() + "." + name;
      if (name.contains(".") || path.split("\\.").length > DEEPEST + 1) {
        throw new BadSetting(
            key, "`" + name + "` has a dot, or is over " + DEEPEST + " levels down");
      }
      children.put(path, capacity(path + ".capacity"));
    }
    Set<Mode> modes =
        children.values().stream()
            .filter(child -> child.amount() > 0)
            .map(Capacity::mode)
            .collect(Collectors.toSet());
    double sum = children.values().stream().mapToDouble(Capacity::amount).sum();
    if (modes.size() > 1) {
      throw new BadSetting(key, "these queues mix percentages, weights and amounts. Use one kind");
    }
    if (modes.contains(Mode.PERCENT) && Math.abs(sum / 100 - 1) > TOLERANCE) {
      throw new BadSetting(key, "the capacities of these queues add up to " + sum + ", not 100");
    }
    if (children.isEmpty() && QueueSettings.ROOT.equals(parent.path())) {
      throw new BadSetting(key, "name at least one queue");
    }
    for (Map.Entry<String, Capacity> child : children.entrySet()) {
      double share = sum > 0 ? child.getValue().amount() / sum : 0;
      Resource inherited =
          parent.absolute() == null ? null : Resources.multiply(parent.absolute(), share);
      Resource own = child.getValue().absolute();
      read(child.getKey(), share, own == null ? inherited : own, parent);
    }
  }

  private Capacity capacity(String key) throws BadSetting {
    String value = text(key, "0");
    if (value.startsWith("[")) {
      Resource absolute = amounts(key, value);
      return new Capacity(Mode.ABSOLUTE, absolute.getMemorySize(), absolute);
    }
    return value.toLowerCase(Locale.ROOT).endsWith("w")
        ? new Capacity(
            Mode.WEIGHT, parse(key, value.substring(0, value.length() - 1), Double.MAX_VALUE), null)
        : new Capacity(Mode.PERCENT, parse(key, value, 100), null);
  }

  private static Resource amounts(String key, String value) throws BadSetting {
    Resource amounts = Resources.createResource(0, 0);
    try {
      for (String part : value.replaceAll("^\\[|]$|\\s", "").split(",")) {
        String[] pair = part.split("=", 2);
        String name = "memory".equals(pair[0]) ? ResourceInformation.MEMORY_URI : pair[0];
        String[] given = ResourceUtils.parseResourceValue(pair[1]);
        String unit = amounts.getResourceInformation(name).getUnits();
        long amount = Long.parseUnsignedLong(given[1]);
        amounts.setResourceValue(
            name,
            given[0].isEmpty() ? amount : UnitsConversionUtil.convert(given[0], unit, amount));
      }
    } catch (IllegalArgumentException
        | IndexOutOfBoundsException
        | YarnRuntimeException unreadable) {
      throw new BadSetting(
          key, "`" + value + "` is not a list of known amounts, such as [memory=10240,vcores=8]");
    }
    return amounts;
  }

  private AccessControlList acl(String key, String usual) {
    // Not trimmed: a leading space means that only groups follow.
    return new AccessControlList(Objects.requireNonNullElse(unread.remove(key), usual));
  }

  private String text(String key, String usual) {
    String value = unread.remove(key);
    return value == null || value.isBlank() ? usual : value.trim();
  }

  private String choice(String key, String usual, String other) throws BadSetting {
    String value = text(key, usual).toLowerCase(Locale.ROOT);
    if (!value.equals(usual) && !value.equals(other)) {
      throw new BadSetting(key, "it is `" + value + "`. Give " + usual + " or " + other);
    }
    return value;
  }

  /** As in YARN, -1 leaves a number unset. */
  private double number(String key, double usual, double most) throws BadSetting {
    String value = text(key, "-1");
    return value.matches("-1(\\.0*)?") ? usual : parse(key, value, most);
  }

  private static double parse(String key, String value, double most) throws BadSetting {
    double number = NumberUtils.toDouble(value.replaceAll("%$", ""), Double.NaN);
    if (number >= 0 && number <= most) {
      return number;
    }
    throw new BadSetting(
        key,
        "it is `"
            + value
            + "`. Give a number from 0"
            + (most <= 100 ? " to " + (int) most : " up"));
  }
}
