// A list of prepared steps. One operator and a whole network are the same thing at different lengths.
#pragma once

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "step.hpp"

namespace opserve {

class Plan {
 public:
  // Where a step finds a buffer: which of the run's memories, and how many bytes into it.
  using Place = std::pair<size_t, size_t>;

  Plan() = default;
  Plan(const Plan&) = delete;

  void append(std::unique_ptr<Step> step, std::vector<Place> places) {
    if (places.size() > kMostBuffers) throw std::invalid_argument("too many buffers for one step");
    steps_.push_back({std::move(step), std::move(places)});
  }

  void run(void* const* memories, Workers& workers) const {
    std::array<void*, kMostBuffers> buffers;
    for (const auto& [step, places] : steps_) {
      for (size_t i = 0; i < places.size(); ++i) {
        buffers[i] = static_cast<char*>(memories[places[i].first]) + places[i].second;
      }
      step->run(buffers.data(), workers);
    }
  }

 private:
  static constexpr size_t kMostBuffers = 8;

  struct PlacedStep {
    std::unique_ptr<Step> step;
    std::vector<Place> places;
  };
  std::vector<PlacedStep> steps_;
};

}  // namespace opserve
