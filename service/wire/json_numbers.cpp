// Reads a JSON array of numbers straight into a tensor's storage, without the GIL. _json_numbers.pyi describes it.
//
// JSON libraries flatten ragged arrays or build an object per element, and none knows what a data type can hold.
// Any text is safe: `measure` checks the brackets, and `read` the values and the commas between them.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <string_view>

namespace nb = nanobind;

namespace {

using Text = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;
using Storage = nb::ndarray<nb::ndim<1>, nb::c_contig>;
using Shape = std::vector<size_t>;

struct Half {
  uint16_t bits;
};

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

// Appends to `value` the decimal digits that lead the 8 bytes at `at`, moves past them, and returns how many.
inline int append_digits(const char*& at, uint64_t& value) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  static constexpr uint32_t kTens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
  uint64_t word;
  std::memcpy(&word, at, 8);
  word ^= '0' * kOnes;
  const uint64_t others = ((word + 0x76 * kOnes) | word) & 0x80 * kOnes;
  const int count = others ? __builtin_ctzll(others) / 8 : 8;
  // Eight digits at once and with no branch: neighbours join into pairs, fours and eights.
  word = word << (32 - 4 * count) << (32 - 4 * count);
  word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
  word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
  value = value * kTens[count] + static_cast<uint32_t>(word * 10000 + (word >> 32));
  at += count;
  return count;
}

class Reader {
 public:
  explicit Reader(const Text& text) : at_(reinterpret_cast<const char*>(text.data())), end_(at_ + text.size()) {}

  // The shape, and the bytes that the arrays take. The first array at each depth sets a dimension for all others.
  std::optional<std::pair<Shape, size_t>> shape(size_t most_rank) {
    Shape shape;
    const char* start = at_;
    while (shape.size() <= most_rank && take('[')) shape.push_back(kUnknown);
    at_ = start;
    if (shape.empty() || shape.size() > most_rank || measure(shape, 0)) return std::pair(shape, at_ - start);
    return std::nullopt;
  }

  // The index of the first element that T cannot hold, if there is one.
  template <class T>
  std::optional<size_t> read_all(const Storage& storage) {
    T* values = static_cast<T*>(storage.data());
    for (size_t index = 0; index < storage.size(); ++index) {
      while (at_ < end_ && (is_space(*at_) || *at_ == '[')) ++at_;
      if (!read(values[index])) return index;
      if (at_ < end_ && *at_ == ',') {
        ++at_;
        continue;
      }
      while (at_ < end_ && (is_space(*at_) || *at_ == ']')) ++at_;
      if (at_ < end_ && *at_++ != ',') return index;
    }
    return std::nullopt;
  }

 private:
  static constexpr size_t kUnknown = -1;

  bool take(char wanted) {
    while (at_ < end_ && is_space(*at_)) ++at_;
    return at_ < end_ && *at_ == wanted && ++at_;
  }

  bool take(std::string_view word) {
    if (std::string_view(at_, end_ - at_).substr(0, word.size()) != word) return false;
    at_ += word.size();
    return true;
  }

  bool measure(Shape& shape, size_t depth) {
    if (!take('[')) return false;
    size_t length = 0;
    if (depth + 1 < shape.size()) {
      for (; length == 0 || take(','); ++length) {
        if (!measure(shape, depth + 1)) return false;
      }
      if (!take(']')) return false;
    } else if (!take(']')) {
      const auto* close = static_cast<const char*>(std::memchr(at_, ']', end_ - at_));
      if (!close || std::memchr(at_, '[', close - at_)) return false;
      length = count_commas(close) + 1;
      at_ = close + 1;
    }
    if (shape[depth] == kUnknown) shape[depth] = length;
    return shape[depth] == length;
  }

  // A count in a byte vectorizes eight times as wide as std::count.
  size_t count_commas(const char* stop) const {
    size_t total = 0;
    for (const char* at = at_; at < stop;) {
      uint8_t count = 0;
      for (const char* pause = at + std::min<size_t>(stop - at, 240); at < pause; ++at) count += *at == ',';
      total += count;
    }
    return total;
  }

  bool read(double& value) {
    if (at_ < end_ && *at_ == '"') {
      if (take("\"NaN\"")) return value = NAN, true;
      if (take("\"Infinity\"")) return value = INFINITY, true;
      return value = -INFINITY, take("\"-Infinity\"");
    }
    const auto [next, error] = std::from_chars(at_, end_, value);
    // from_chars does not say whether the number was too large or too small, and the latter is just zero.
    if (error == std::errc::result_out_of_range) value = std::strtod(std::string(at_, next).c_str(), nullptr);
    at_ = next;
    return error != std::errc::invalid_argument && std::isfinite(value);
  }

  // Plain decimals, in a third of the time of from_chars. Declines whatever it cannot be sure to round as that would.
  bool read_decimal(float& value) {
    static constexpr double kTenths[] = {1,     1e-1,  1e-2,  1e-3,  1e-4,  1e-5,  1e-6,  1e-7,  1e-8,  1e-9,
                                         1e-10, 1e-11, 1e-12, 1e-13, 1e-14, 1e-15, 1e-16, 1e-17, 1e-18, 1e-19};
    if (end_ - at_ < 40) return false;
    const bool negative = *at_ == '-';
    const char* at = at_ + negative;
    uint64_t digits = 0;
    int whole = append_digits(at, digits), places = 0;
    if (whole == 0 || whole == 8) return false;
    if (digits == 0) whole = 0;
    if (*at == '.') {
      ++at;
      for (int i = 0; i < 3; ++i) places += append_digits(at, digits);
    }
    if (whole + places > 19 || (*at | 0x20) == 'e') return false;
    // The product is within two ulps of a double, which matters only next to the midpoint of two floats.
    const double near = static_cast<double>(digits) * kTenths[places];
    uint64_t bits;
    std::memcpy(&bits, &near, 8);
    if (((bits - 0x0FFFFFF8) & 0x1FFFFFFF) <= 16) return false;
    value = std::copysign(near, 0.5 - negative);
    at_ = at;
    return true;
  }

  bool read(float& value) {
    if (read_decimal(value)) return true;
    double wide;
    // From halfway between the greatest F32 and 2^128, rounding gives infinity.
    if (!read(wide) || (std::abs(wide) >= 0x1.ffffffp127 && std::isfinite(wide))) return false;
    value = wide;
    return true;
  }

  bool read(Half& value) {
    double wide;
    if (!read(wide)) return false;
    value.bits = std::signbit(wide) ? 0x8000 : 0;
    if (!std::isfinite(wide)) return value.bits |= std::isnan(wide) ? 0x7E00 : 0x7C00, true;
    if (std::abs(wide) >= 65520) return false;
    // The significand's leading one, and any carry from rounding, add to the exponent's field.
    const int exponent = std::max(std::ilogb(wide), -14);
    value.bits |= ((exponent + 14) << 10) + std::lrint(std::ldexp(std::abs(wide), 10 - exponent));
    return true;
  }

  bool read(bool& value) {
    if (take("true")) return value = true, true;
    if (take("false")) return value = false, true;
    uint8_t number;
    return read(number) && (value = number, number <= 1);
  }

  template <class Integer>
  bool read(Integer& value) {
    const auto [next, error] = std::from_chars(at_, end_, value);
    if (error == std::errc() && (next == end_ || (*next != '.' && *next != 'e' && *next != 'E')))
      return at_ = next, true;
    // 2.0 and 1e3 are whole numbers too, for as long as a double holds every whole number.
    using Limits = std::numeric_limits<Integer>;
    double real;
    if (!read(real) || real != std::trunc(real) || std::abs(real) >= 0x1p53) return false;
    if (real < static_cast<double>(Limits::min()) || real > static_cast<double>(Limits::max())) return false;
    value = static_cast<Integer>(real);
    return true;
  }

  const char *at_, *end_;
};

template <class T, class... Others>
std::optional<size_t> read_as(const Text& text, const Storage& storage) {
  if (storage.dtype() == nb::dtype<T>()) return Reader(text).read_all<T>(storage);
  if constexpr (sizeof...(Others) > 0) return read_as<Others...>(text, storage);
  if (storage.itemsize() != sizeof(Half)) throw std::invalid_argument("no data type is stored like this");
  return Reader(text).read_all<Half>(storage);
}

}  // namespace

NB_MODULE(_json_numbers, module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def(
      "measure", [](const Text& text, size_t most_rank) { return Reader(text).shape(most_rank); }, unlocked);
  module.def("read",
             read_as<float, double, bool, uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>,
             nb::arg("text"), nb::arg("storage").noconvert(), unlocked);
}
