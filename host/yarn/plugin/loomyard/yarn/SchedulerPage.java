package loomyard.yarn;

import com.google.inject.Inject;
import java.util.List;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.webapp.MetricsOverviewTable;
import org.apache.hadoop.yarn.server.resourcemanager.webapp.RMAppsBlock;
import org.apache.hadoop.yarn.server.resourcemanager.webapp.RmView;
import org.apache.hadoop.yarn.webapp.SubView;
import org.apache.hadoop.yarn.webapp.view.HtmlBlock;

/** The ResourceManager's scheduler page. */
public class SchedulerPage extends RmView {
  @Override
  protected void preHead(Page.HTML<__> html) {
    super.preHead(html);
    setTitle("Loomyard");
  }

  @Override
  protected Class<? extends SubView> content() {
    return Queues.class;
  }

  /** The link, the queues, what is not supported, and the applications. */
  public static class Queues extends HtmlBlock {
    private final LoomyardScheduler scheduler;

    /** Called by the web application. */
    @Inject
    public Queues(ResourceManager manager) {
      scheduler = (LoomyardScheduler) manager.getResourceScheduler();
    }

    @Override
    protected void render(Block html) {
      html.__(MetricsOverviewTable.class);
      html.h3("Daemon").p().__(scheduler.describeLink()).__();
      var table = html.h3("Queues").table("#queues");
      var head = table.thead().$class("ui-widget-header").tr();
      List.of("Queue", "State", "Used", "Guaranteed", "Maximum", "Applications")
          .forEach(title -> head.th(".ui-state-default", title));
      var body = head.__().__().tbody().$class("ui-widget-content");
      scheduler
          .queues()
          .root()
          .subtree()
          .forEach(
              queue ->
                  body.tr()
                      .td(queue.getQueueName())
                      .td(queue.settings().running() ? "RUNNING" : "STOPPED")
                      .td(queue.used().toString())
                      .td(queue.guarantee().toString())
                      .td(queue.maximum().toString())
                      .td(
                          String.valueOf(
                              queue.subtree().mapToInt(below -> below.apps.size()).sum()))
                      .__());
      body.__().__();
      var list = html.h3("Not supported").ul();
      scheduler.queues().warnings().forEach(list::li);
      list.__();
      html.__(RMAppsBlock.class);
    }
  }
}
