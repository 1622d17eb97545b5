#include "kernels/products/band.hpp"

namespace opserve {
namespace {

template <class Stored, class Element>
constexpr bool kIsPlain = std::is_same_v<Stored, Element> || (std::is_same_v<Stored, Half> && sizeof(Element) == 2);

template <class Stored, class Element>
void convert(const char* __restrict from, char* __restrict to, size_t count, int offset) {
  if constexpr (kIsPlain<Stored, Element>) {
    std::memcpy(to, from, count * sizeof(Element));
  } else if constexpr (std::is_same_v<Stored, float>) {
    round_to_halves(reinterpret_cast<const float*>(from), reinterpret_cast<Half*>(to), count);
  } else if constexpr (std::is_same_v<Stored, Half>) {
    const auto* halves = reinterpret_cast<const Half*>(from);
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes) store(to + 4 * i, load_f32(halves + i));
    if (i < count)
      store_part(reinterpret_cast<float*>(to) + i, count - i, load_first<float>(halves + i, count - i, F32{}));
  } else {
    size_t i = 0;
    if constexpr (sizeof(Element) == 4) {
      for (; i + kQuad <= count; i += kQuad) {
        store_integers(reinterpret_cast<Element*>(to) + i,
                       load_integers(reinterpret_cast<const Stored*>(from) + i, offset), 0);
      }
    }
    for (; i < count; ++i)
      reinterpret_cast<Element*>(to)[i] = sizeof(Element) == 1 ? from[i] ^ 0x80 : Stored(from[i]) - offset;
  }
}

}  // namespace

template <class Element>
ElementReader ElementReader::of(const Arguments& arguments) {
  const auto make = [&](auto stored) {
    using Stored = decltype(stored);
    const int offset = arguments.integer("source_offset");
    const int shift = 128 * (std::is_signed_v<Stored> - std::is_signed_v<Element>);
    const int zero = sizeof(Element) == 1 ? offset + shift : 0;
    return ElementReader{opserve::convert<Stored, Element>, sizeof(Stored), sizeof(Element), offset, zero,
                         kIsPlain<Stored, Element>};
  };
  if constexpr (!std::is_integral_v<Element>) {
    return with_type<float, Half>(arguments.text("source_dtype"), make);
  } else {
    return with_type<uint8_t, int8_t>(arguments.text("source_dtype"), make);
  }
}

template ElementReader ElementReader::of<float>(const Arguments&);
#ifdef OPSERVE_F16
template ElementReader ElementReader::of<float16_t>(const Arguments&);
#endif
template ElementReader ElementReader::of<int32_t>(const Arguments&);
template ElementReader ElementReader::of<int16_t>(const Arguments&);
template ElementReader ElementReader::of<int8_t>(const Arguments&);
template ElementReader ElementReader::of<uint8_t>(const Arguments&);

Band::Band(const ElementReader& reader, const Strides& source, const Slide& down, const Slide& across,
           ptrdiff_t most_rows, ptrdiff_t most_columns, ptrdiff_t channels)
    : rows(down, most_rows),
      columns(across, most_columns),
      pitch(round_up(columns.elements(most_columns) * channels * reader.element_bytes, kVectorBytes)),
      reader_(reader),
      source_(source),
      copy_(matrix_copier(reader.stored_bytes)),
      most_rows_(most_rows) {}

void Band::fill(const char* source, Span down, Span across, ptrdiff_t channels, char* band, char* spare) const {
  for (ptrdiff_t element = 0; element < rows.elements(down.count); ++element, band += pitch) {
    const ptrdiff_t y = rows.source(down.first, element);
    if (y < 0 || y >= rows.slide.size) {
      std::memset(band, reader_.zero, pitch);
    } else {
      fill_row(source + y * source_.row, across, channels, band, spare);
    }
  }
}

void Band::fill_row(const char* source, Span across, ptrdiff_t channels, char* row, char* spare) const {
  const Slide& slide = columns.slide;
  const ptrdiff_t elements = columns.elements(across.count), start = slide.start(across.first);
  const ptrdiff_t one = reader_.stored_bytes, stored = channels * one, converted = channels * reader_.element_bytes;
  char* const arranged = reader_.is_plain ? row : spare;
  if (columns.gathers) {
    std::memset(arranged, reader_.offset, elements * stored);
    for (ptrdiff_t tap = 0; tap < slide.taps; ++tap) {
      const ptrdiff_t first = start + tap * slide.dilation;
      const auto [begin, end] = Inside(first, slide.stride, across.count, slide.size);
      if (begin == end) continue;
      const ptrdiff_t step = end - begin > 1 ? slide.stride * source_.column : 0;
      copy_(source + (first + begin * slide.stride) * source_.column, {step, source_.channel},
            arranged + (begin * slide.taps + tap) * stored, {slide.taps * stored, one}, end - begin, channels);
    }
    if (!reader_.is_plain) reader_.convert(spare, row, elements * channels, reader_.offset);
    return;
  }
  const auto [begin, end] = Inside(start, 1, elements, slide.size);
  std::memset(row, reader_.zero, begin * converted);
  std::memset(row + end * converted, reader_.zero, (elements - end) * converted);
  if (begin == end) return;
  const char* from = source + (start + begin) * source_.column;
  if (source_.column != stored || (source_.channel != one && channels > 1)) {
    copy_(from, {source_.column, source_.channel}, arranged + begin * stored, {stored, one}, end - begin, channels);
    if (reader_.is_plain) return;
    from = arranged + begin * stored;
  }
  reader_.convert(from, row + begin * converted, (end - begin) * channels, reader_.offset);
}

Blocks::Blocks(const Convolution& shape, ptrdiff_t element_bytes, ptrdiff_t most_outputs, ptrdiff_t most_bytes,
               ptrdiff_t unit) {
  const auto elements = [](const Slide& slide, ptrdiff_t outputs) {
    return BandAxis(slide, outputs).elements(outputs);
  };
  for (;; most_outputs = most_outputs * 3 / 4) {
    columns = Cut(shape.columns.outputs, most_outputs, unit);
    rows = Cut(shape.rows.outputs, most_outputs / columns.size);
    const ptrdiff_t bytes = elements(shape.rows, rows.size) * elements(shape.columns, columns.size) * element_bytes;
    if (bytes <= most_bytes || most_outputs <= unit) return;
  }
}

}  // namespace opserve
