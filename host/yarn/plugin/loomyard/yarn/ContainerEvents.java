package loomyard.yarn;

import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.apache.hadoop.yarn.event.Dispatcher;
import org.apache.hadoop.yarn.event.Event;
import org.apache.hadoop.yarn.event.EventHandler;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptEventType;

/**
 * Carries containers' events to the ResourceManager's dispatcher. Waking its thread costs more than
 * most events do, so those of a batch go together.
 */
@SuppressWarnings("rawtypes") // As Hadoop declares its dispatcher.
final class ContainerEvents {
  private final RMContext context;
  private final Dispatcher dispatcher;
  private final ThreadLocal<List<Event>> gathered = new ThreadLocal<>();

  ContainerEvents(RMContext context) {
    this.context = context;
    this.dispatcher = context.getDispatcher();
  }

  /** Sends the events that the work causes once it is done, in their order. It must not nest. */
  <T> T batched(Supplier<T> work) {
    List<Event> events = new ArrayList<>();
    gathered.set(events);
    try {
      return work.get();
    } finally {
      gathered.remove();
      events.forEach(dispatcher.getEventHandler()::handle);
    }
  }

  void batch(Runnable work) {
    batched(
        () -> {
          work.run();
          return null;
        });
  }

  /** A container takes its dispatcher from the context that it is made with, and no other way. */
  RMContext contextFor(Attempt attempt) {
    Dispatcher relay = new Relay(attempt);
    return (RMContext)
        Proxy.newProxyInstance(
            RMContext.class.getClassLoader(),
            new Class<?>[] {RMContext.class},
            (proxy, method, arguments) ->
                method.getReturnType() == Dispatcher.class
                    ? relay
                    : method.invoke(context, arguments));
  }

  private final class Relay implements Dispatcher, EventHandler<Event> {
    private final Attempt attempt;

    Relay(Attempt attempt) {
      this.attempt = attempt;
    }

    @Override
    public void handle(Event event) {
      // Hadoop acts on this one only to launch an application master.
      if (event.getType() == RMAppAttemptEventType.CONTAINER_ALLOCATED
          && !attempt.isWaitingForAMContainer()) {
        return;
      }
      List<Event> events = gathered.get();
      if (events == null) {
        dispatcher.getEventHandler().handle(event);
      } else {
        events.add(event);
      }
    }

    @Override
    public EventHandler<Event> getEventHandler() {
      return this;
    }

    @Override
    public void register(Class<? extends Enum> type, EventHandler handler) {
      dispatcher.register(type, handler);
    }
  }
}
