// What every kernel file needs: a way to offer a kernel by name, and to pick code by element type.
#pragma once

#include <memory>
#include <string>

#include "launch.hpp"
#include "simd/simd.hpp"

namespace opserve {

using namespace simd;

using LaunchPointer = std::unique_ptr<Launch>;

// A sum of floats loses accuracy in step with its length, and in F16 it stalls at 2048 equal terms. So a long one
// starts again from zero after this many terms, and those passes are then added up.
constexpr ptrdiff_t kPassTerms = 256;

// Defining one of these at namespace scope makes the kernel known to engine/backends/cpu.
struct Kernel {
  using Factory = LaunchPointer (*)(const Arguments&);
  Kernel(const char* name, Factory factory);
};

// NumPy's name for a storage type.
template <class T>
std::string dtype_name() {
  if constexpr (std::is_same_v<T, Half>) return "float16";
  return (std::is_floating_point_v<T> ? "float" : std::is_signed_v<T> ? "int" : "uint") + std::to_string(8 * sizeof(T));
}

// Calls make(T{}) for the type that `dtype` names.
template <class T, class... Others, class Make>
auto with_type(const std::string& dtype, const Make& make) {
  if (dtype == dtype_name<T>()) return make(T{});
  if constexpr (sizeof...(Others) > 0) return with_type<Others...>(dtype, make);
  throw std::invalid_argument("the kernel does not take " + dtype);
}

// The same for the unsigned type of so many bytes.
template <class Make>
auto with_size(size_t bytes, const Make& make) {
  return with_type<uint8_t, uint16_t, uint32_t, uint64_t>("uint" + std::to_string(8 * bytes), make);
}

// Calls make(std::integral_constant) for the one of the values that equals `value`.
template <auto kValue, auto... kOthers, class Make>
auto with_constant(decltype(kValue) value, const Make& make) {
  if (value == kValue) return make(std::integral_constant<decltype(kValue), kValue>{});
  if constexpr (sizeof...(kOthers) > 0) return with_constant<kOthers...>(value, make);
  throw std::invalid_argument("the kernel has no such variant");
}

template <class T>
LaunchPointer make_launch(const Arguments& arguments) {
  return std::make_unique<T>(arguments);
}

// Whether to prefetch along a stream. Most cores' own prefetch stops at every 4 KiB page. AMD's runs on, and a second
// stream of hints costs it a fifth of its speed or more.
#ifdef __x86_64__
inline const bool kHintsStreams = (__builtin_cpu_init(), !__builtin_cpu_is("amd"));
#else
constexpr bool kHintsStreams = true;
#endif

// How far ahead of a stream to prefetch. AMD's cores need it too where other passes keep breaking the stream off.
constexpr size_t kAheadBytes = 2048;

// A distance to prefetch at. A hint for the line in use is harmless, so loops need no second form.
OPSERVE_INLINE size_t stream_ahead(size_t bytes) { return kHintsStreams ? bytes : 0; }
OPSERVE_INLINE size_t stream_ahead() { return stream_ahead(kAheadBytes); }

}  // namespace opserve
