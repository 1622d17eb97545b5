// What the runtime and the kernel libraries know of each other.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace opserve {

constexpr size_t divide_up(size_t count, size_t by) { return (count + by - 1) / by; }
constexpr size_t round_up(size_t count, size_t to) { return divide_up(count, to) * to; }

constexpr size_t kCacheLine = 64;

// The bytes that one task should touch: enough to repay waking a thread, few enough to balance unequal cores.
constexpr size_t kTaskBytes = 128 << 10;

// The threads that a launch may use. Tasks must not throw, and may not share out work themselves.
class Workers {
 public:
  // Calls body(task) for every task below `tasks`, and returns when all are done.
  template <class Body>
  void for_each(size_t tasks, const Body& body) {
    if (tasks == 1) return body(0);
    for_each_with_scratch(tasks, 0, [&](size_t task, char*) { body(task); });
  }

  // The same with body(task, scratch), where `scratch` is `bytes` of aligned, uncleared memory for that thread alone.
  template <class Body>
  void for_each_with_scratch(size_t tasks, size_t bytes, const Body& body) {
    const Task task = [](const void* context, size_t index, char* scratch) {
      (*static_cast<const Body*>(context))(index, scratch);
    };
    dispatch(tasks, task, &body, round_up(bytes, kCacheLine));
  }

  // Covers [0, count) with calls of body(begin, end), each over `grain` items or the last few.
  // The ranges do not depend on the number of threads, so neither does any result.
  template <class Body>
  void for_ranges(size_t count, size_t grain, const Body& body) {
    grain = std::max<size_t>(grain, 1);
    for_each(divide_up(count, grain), [&](size_t task) { body(task * grain, std::min(count, (task + 1) * grain)); });
  }

  // The same with body(begin, end, scratch). `grain` is at least 1.
  template <class Body>
  void for_ranges_with_scratch(size_t count, size_t grain, size_t bytes, const Body& body) {
    for_each_with_scratch(divide_up(count, grain), bytes, [&](size_t task, char* scratch) {
      body(task * grain, std::min(count, (task + 1) * grain), scratch);
    });
  }

  // The bytes for a task whose results do not depend on its size. Between the layers of a network the threads are
  // awake and each has its part of the data in its cache, so far less work is worth sharing.
  size_t task_bytes() const { return are_awake() ? kTaskBytes / 8 : kTaskBytes; }

 protected:
  virtual bool are_awake() const { return false; }
  using Task = void (*)(const void* context, size_t index, char* scratch);
  virtual void dispatch(size_t tasks, Task task, const void* context, size_t scratch_bytes) = 0;
  ~Workers() = default;
};

// A kernel, prepared for one shape. It is immutable, so any number of requests may run it at once.
class Launch {
 public:
  virtual ~Launch() = default;
  // Inputs may be unaligned; results and temporaries are aligned to their element. None has spare bytes.
  virtual void run(void* const* buffers, Workers& workers) const = 0;
  // The size of what it writes, for a launch whose result has a form that only this library knows.
  virtual size_t result_bytes() const { return 0; }
};

// A kernel's parameters by name, as engine/backends/cpu passes them after checking the request.
class Arguments {
 public:
  using Value = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;

  explicit Arguments(std::map<std::string, Value> values) : values_(std::move(values)) {}

  bool has(const std::string& name) const { return values_.count(name); }
  size_t size(const std::string& name) const { return get<int64_t>(name); }
  int64_t integer(const std::string& name) const { return get<int64_t>(name); }
  double real(const std::string& name) const { return get<double>(name); }
  const std::string& text(const std::string& name) const { return get<std::string>(name); }
  const std::vector<int64_t>& integers(const std::string& name) const { return get<std::vector<int64_t>>(name); }
  const std::vector<double>& reals(const std::string& name) const { return get<std::vector<double>>(name); }

 private:
  template <class T>
  const T& get(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end() || !std::holds_alternative<T>(found->second)) {
      throw std::invalid_argument("kernel argument '" + name + "' is missing or of the wrong type");
    }
    return std::get<T>(found->second);
  }

  std::map<std::string, Value> values_;
};

// The one symbol that a kernel library exports. The caller owns the launch.
extern "C" __attribute__((visibility("default"))) Launch* opserve_make_launch(const char* kernel, const Arguments&);

}  // namespace opserve
