// Finds what the CPU can run, and loads the kernels that were built for it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "launch.hpp"

namespace opserve {

// The features of this CPU that matter to the kernels.
std::vector<std::string> cpu_features();

// Every instruction set of this build, slowest first, and whether this CPU has it.
std::vector<std::pair<std::string, bool>> instruction_sets();

class KernelLibrary {
 public:
  // Throws unless the CPU has `isa`. The library stays loaded, since its launches may outlive this object.
  KernelLibrary(const std::string& folder, const std::string& isa);

  std::unique_ptr<Launch> make_launch(const std::string& kernel, const Arguments& arguments) const {
    return std::unique_ptr<Launch>(make_launch_(kernel.c_str(), arguments));
  }

 private:
  decltype(&opserve_make_launch) make_launch_;
};

}  // namespace opserve
