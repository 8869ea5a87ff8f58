/* The worker starts at the first task, and lives as long as the process. */
#include "backend/mlx/worker.h"

#include <condition_variable>
#include <csignal>
#include <exception>
#include <mutex>
#include <pthread.h>
#include <system_error>
#include <unistd.h>

namespace {

/* MLX walks a graph by recursion, and macOS gives a thread only 512 KB by default. */
constexpr size_t STACK_BYTES = 16 << 20;

class Worker {
  public:
    Worker() {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        sigset_t all, before; /* Signals are the application's, so the thread starts with all blocked. */
        sigfillset(&all);
        sigdelset(&all, SIGBUS); /* See base/guard.h. */
        pthread_sigmask(SIG_SETMASK, &all, &before);
        pthread_t thread;
        const int error = pthread_create(&thread, &attributes, serve, this);
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
        pthread_attr_destroy(&attributes);
        if (error) {
            throw std::system_error(error, std::generic_category(), "cannot start a thread");
        }
    }

    void run(const std::function<void()> &given) {
        if (getpid() != process) {
            throw std::runtime_error("it does not survive fork: start a new process, or use the device cpu");
        }
        const std::lock_guard one_caller(turn);
        std::unique_lock lock(mutex);
        task = &given;
        changed.notify_all();
        changed.wait(lock, [this] { return !task; });
        if (thrown) {
            std::rethrow_exception(thrown);
        }
    }

  private:
    static void *serve(void *user) {
        Worker &self = *static_cast<Worker *>(user);
        std::unique_lock lock(self.mutex);
        for (;;) {
            self.changed.wait(lock, [&self] { return self.task; });
            try {
                self.thrown = nullptr;
                (*self.task)();
            } catch (...) {
                self.thrown = std::current_exception();
            }
            self.task = nullptr;
            self.changed.notify_all();
        }
    }

    const pid_t process = getpid();
    std::mutex turn, mutex;
    std::condition_variable changed;
    const std::function<void()> *task = nullptr;
    std::exception_ptr thrown;
};

} // namespace

void on_worker(const std::function<void()> &task) {
    static Worker *const worker = new Worker; /* Never destroyed: its thread waits on it through exit. */
    worker->run(task);
}
