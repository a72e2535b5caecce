package loomyard.yarn;

import java.util.concurrent.locks.Lock;

/** The one lock on the scheduler's books. A thread that has it may take it again. */
final class SchedulerLock {
  interface Work<T, E extends Exception> {
    T call() throws E;
  }

  private final Lock lock;

  SchedulerLock(Lock lock) {
    this.lock = lock;
  }

  <T, E extends Exception> T call(Work<T, E> work) throws E {
    lock.lock();
    try {
      return work.call();
    } finally {
      lock.unlock();
    }
  }

  void run(Runnable work) {
    call(
        () -> {
          work.run();
          return null;
        });
  }
}
