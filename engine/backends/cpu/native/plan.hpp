// A list of prepared launches. One operator and a whole network are the same thing at different lengths.
#pragma once

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "launch.hpp"

namespace opserve {

class Plan {
 public:
  // Where a launch finds a buffer: which of the run's memories, and how many bytes into it.
  using Address = std::pair<size_t, size_t>;

  Plan() = default;
  Plan(const Plan&) = delete;

  void append(std::unique_ptr<Launch> launch, std::vector<Address> addresses) {
    if (addresses.size() > kMostBuffers) throw std::invalid_argument("too many buffers for one launch");
    launches_.push_back({std::move(launch), std::move(addresses)});
  }

  void run(void* const* memories, Workers& workers) const {
    std::array<void*, kMostBuffers> buffers;
    for (const auto& [launch, addresses] : launches_) {
      for (size_t i = 0; i < addresses.size(); ++i) {
        buffers[i] = static_cast<char*>(memories[addresses[i].first]) + addresses[i].second;
      }
      launch->run(buffers.data(), workers);
    }
  }

 private:
  static constexpr size_t kMostBuffers = 8;

  struct PlacedLaunch {
    std::unique_ptr<Launch> launch;
    std::vector<Address> addresses;
  };
  std::vector<PlacedLaunch> launches_;
};

}  // namespace opserve
