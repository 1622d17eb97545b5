// Prints the best instruction set that this CPU has. CMake runs it, so that an editable install builds no other.
#include <cstdio>

#include "../instruction_sets.hpp"

int main() {
  std::string best;
  for (const auto& [isa, is_supported] : opserve::instruction_sets()) {
    if (is_supported) best = isa;
  }
  std::fputs(best.c_str(), stdout);
}
