// Each thread starts on its own contiguous share of the tasks, which suits its cache and prefetcher, and then
// helps with the shares of slower threads, which suits big.LITTLE. The caller is one of the threads.
// A caller that finds the pool busy works alone: concurrent requests never queue behind a lock.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "launch.hpp"

namespace opserve {

class ThreadPool final : public Workers {
 public:
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

 private:
  struct alignas(64) Share {
    std::atomic<size_t> next{0};
    size_t end = 0;
  };
  // What a forked child must leave alone, since its threads stayed with the parent.
  struct Helpers {
    std::vector<std::thread> threads;
    std::mutex mutex;
    std::condition_variable wake;
  };

  bool are_awake() const override { return shares_.size() > 1 && !sleeping_.load(std::memory_order_relaxed); }
  void dispatch(size_t tasks, Task task, const void* context, size_t scratch_bytes) override;
  void take_tasks(size_t thread);
  void help(size_t thread);
  void await_job(uint64_t last_job);
  void announce_job();
  void stop();

  std::vector<Share> shares_;
  Task task_ = nullptr;
  const void* context_ = nullptr;
  char* scratch_ = nullptr;
  size_t scratch_bytes_ = 0;
  size_t takers_ = 0;  // The threads that take part in the job.
  std::atomic<bool> busy_{false};
  std::atomic<bool> open_{false};
  std::atomic<bool> stopping_{false};
  std::atomic<uint64_t> job_{0};
  std::atomic<int> working_{0};
  std::atomic<int> sleeping_{0};
  std::unique_ptr<Helpers> helpers_;
  const pid_t process_;
};

}  // namespace opserve
