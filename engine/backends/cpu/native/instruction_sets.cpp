#include "instruction_sets.hpp"

#include <dlfcn.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace opserve {
namespace {

using Flags = std::vector<std::pair<std::string, bool>>;
using Needs = std::vector<std::pair<std::string, std::vector<std::string>>>;

#if defined(__x86_64__)

const Needs kNeeds = {
    {"baseline", {}},
    {"avx2", {"avx2", "fma", "f16c"}},
    {"avx512", {"avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl"}},
    {"avx512-vnni", {"avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"}}};

Flags detect() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  __get_cpuid(1, &a, &b, &c, &d);
  // The builtin also checks that the operating system saves the wide registers.
#define FEATURE(name) \
  { name, __builtin_cpu_supports(name) }
  return {FEATURE("avx2"),     FEATURE("fma"),      {"f16c", c & bit_F16C}, FEATURE("avx512f"),
          FEATURE("avx512bw"), FEATURE("avx512dq"), FEATURE("avx512vl"),    FEATURE("avx512vnni")};
#undef FEATURE
}

#elif defined(__aarch64__)

const Needs kNeeds = {{"baseline", {}},
                      {"neon", {"neon"}},
                      {"neon-dotprod", {"neon", "dotprod", "fp16"}},
                      {"neon-i8mm", {"neon", "dotprod", "fp16", "i8mm"}}};

Flags detect() {
  const auto first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
  constexpr unsigned long kI8mm = 1 << 13;  // HWCAP2_I8MM, which older headers lack.
  return {{"neon", first & HWCAP_ASIMD},
          {"fp16", first & HWCAP_ASIMDHP},
          {"dotprod", first & HWCAP_ASIMDDP},
          {"i8mm", second & kI8mm},
          {"sve", first & HWCAP_SVE}};
}

#else

const Needs kNeeds = {{"baseline", {}}};
Flags detect() { return {}; }

#endif

template <class T>
bool contains(const std::vector<T>& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

}  // namespace

std::vector<std::string> cpu_features() {
  std::vector<std::string> names;
  for (const auto& [name, present] : detect()) {
    if (present) names.push_back(name);
  }
  return names;
}

Flags instruction_sets() {
  const auto features = cpu_features();
  const auto present = [&](const std::string& feature) { return contains(features, feature); };
  Flags sets;
  for (const auto& [isa, needs] : kNeeds) sets.emplace_back(isa, std::all_of(needs.begin(), needs.end(), present));
  return sets;
}

KernelLibrary::KernelLibrary(const std::string& folder, const std::string& isa) {
  if (!contains(instruction_sets(), {isa, true})) throw std::invalid_argument("this CPU cannot run " + isa);
  void* library = dlopen((folder + "/libkernels-" + isa + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library ? dlsym(library, "opserve_make_launch") : nullptr;
  if (!symbol) throw std::runtime_error(dlerror());
  make_launch_ = reinterpret_cast<decltype(make_launch_)>(symbol);
}

}  // namespace opserve
