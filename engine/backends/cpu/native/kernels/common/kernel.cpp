#include "kernels/common/kernel.hpp"

namespace opserve {
namespace {

std::map<std::string, Kernel::Factory>& factories() {
  static std::map<std::string, Kernel::Factory> by_name;
  return by_name;
}

}  // namespace

Kernel::Kernel(const char* name, Factory factory) { factories()[name] = factory; }

Launch* opserve_make_launch(const char* kernel, const Arguments& arguments) {
  const auto found = factories().find(kernel);
  if (found == factories().end()) throw std::invalid_argument(std::string("no kernel is named ") + kernel);
  return found->second(arguments).release();
}

}  // namespace opserve
