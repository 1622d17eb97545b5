#include "thread_pool.hpp"

#include <unistd.h>

#include <chrono>
#include <optional>

#include "block.hpp"

namespace opserve {
namespace {

// Long enough to bridge the gap between two launches of a plan, short enough to leave an idle server idle.
constexpr auto kSpinTime = std::chrono::microseconds(50);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) : shares_(threads), helpers_(new Helpers), process_(getpid()) {
  try {
    for (size_t thread = 1; thread < threads; ++thread) helpers_->threads.emplace_back(&ThreadPool::help, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  if (getpid() == process_) {
    stop();
  } else {
    (void)helpers_.release();
  }
}

void ThreadPool::stop() {
  stopping_ = true;
  announce_job();
  for (auto& thread : helpers_->threads) thread.join();
}

void ThreadPool::dispatch(size_t tasks, Task task, const void* context, size_t scratch_bytes) {
  // Fewer threads take part where each needs much scratch, so that a request's memory does not grow with the cores.
  constexpr size_t kMostScratchBytes = 64 << 20;
  const size_t affordable = std::max<size_t>(kMostScratchBytes / std::max<size_t>(scratch_bytes, 1), 1);
  const size_t threads = tasks > 1 ? std::min(shares_.size(), affordable) : 1;
  std::optional<Block> block;
  char* scratch = scratch_bytes ? static_cast<char*>(block.emplace(threads * scratch_bytes).data()) : nullptr;
  if (threads == 1 || busy_.exchange(true)) {
    for (size_t index = 0; index < tasks; ++index) task(context, index, scratch);
    return;
  }
  task_ = task;
  context_ = context;
  scratch_ = scratch;
  scratch_bytes_ = scratch_bytes;
  takers_ = threads;
  for (size_t thread = 0; thread < threads; ++thread) {
    shares_[thread].next.store(tasks * thread / threads, std::memory_order_relaxed);
    shares_[thread].end = tasks * (thread + 1) / threads;
  }
  open_ = true;
  announce_job();
  take_tasks(0);
  // Wait only for helpers that are inside the job. One that wakes too late finds it closed.
  open_ = false;
  for (int spins = 0; working_; ++spins) spins < 1000 ? relax() : std::this_thread::yield();
  busy_ = false;
}

void ThreadPool::take_tasks(size_t thread) {
  for (size_t i = 0; i < takers_; ++i) {
    Share& share = shares_[(thread + i) % takers_];
    for (size_t index; (index = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
      task_(context_, index, scratch_ + thread * scratch_bytes_);
    }
  }
}

void ThreadPool::help(size_t thread) {
  for (uint64_t last_job = 0;;) {
    await_job(last_job);
    last_job = job_;
    if (stopping_) return;
    ++working_;
    if (open_ && thread < takers_) take_tasks(thread);
    --working_;
  }
}

void ThreadPool::await_job(uint64_t last_job) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (std::chrono::steady_clock::now() < deadline) {
    if (job_ != last_job) return;
    relax();
  }
  std::unique_lock lock(helpers_->mutex);
  ++sleeping_;
  helpers_->wake.wait(lock, [&] { return job_ != last_job; });
  --sleeping_;
}

void ThreadPool::announce_job() {
  ++job_;
  if (!sleeping_) return;
  // Passing through the lock makes sure that a helper on its way to sleep has got there.
  { std::lock_guard lock(helpers_->mutex); }
  helpers_->wake.notify_all();
}

}  // namespace opserve
