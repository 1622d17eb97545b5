// The part of the source that a block of outputs reads, copied to scratch memory: padded, with channels last, and in
// the type that is multiplied. The loops that follow then have one case.
#pragma once

#include "kernels/products/convolution.hpp"
#include "kernels/products/matrix.hpp"

namespace opserve {

// A band holds every element from its first window to its last, unless that is more than each window's own.
struct BandAxis {
  BandAxis(const Slide& slide, ptrdiff_t outputs)
      : slide(slide),
        gathers(double(outputs - 1) * slide.stride + double(slide.taps - 1) * slide.dilation >= outputs * slide.taps),
        stride(gathers ? slide.taps : slide.stride),
        dilation(gathers ? 1 : slide.dilation) {}

  ptrdiff_t elements(ptrdiff_t outputs) const { return (outputs - 1) * stride + (slide.taps - 1) * dilation + 1; }

  // Which element of the source an element of the band is.
  ptrdiff_t source(ptrdiff_t first_output, ptrdiff_t element) const {
    if (!gathers) return slide.start(first_output) + element;
    return slide.start(first_output + element / slide.taps) + element % slide.taps * slide.dilation;
  }

  Slide slide;
  bool gathers;
  ptrdiff_t stride, dilation;  // Within the band.
};

// How stored values become elements. Wider elements lose the offset. 8-bit ones keep it, shifted if the sign changes.
struct ElementReader {
  template <class Element>
  static ElementReader of(const Arguments& arguments);

  void (*convert)(const char* from, char* to, size_t count, int offset);
  ptrdiff_t stored_bytes, element_bytes;
  int offset;     // What a stored zero is.
  int zero;       // What an element's zero is.
  bool is_plain;  // Elements are the stored values.
};

class Band {
 public:
  // For at most `rows` by `columns` outputs, and `channels` channels.
  Band(const ElementReader& reader, const Strides& source, const Slide& down, const Slide& across, ptrdiff_t rows,
       ptrdiff_t columns, ptrdiff_t channels);

  size_t bytes() const { return rows.elements(most_rows_) * pitch; }
  size_t spare_bytes() const { return pitch * divide_up(reader_.stored_bytes, reader_.element_bytes); }

  // `source` is the first channel of the item's first element. Elements are `channels` apart, and rows `pitch` bytes.
  void fill(const char* source, Span down, Span across, ptrdiff_t channels, char* band, char* spare) const;

  BandAxis rows, columns;
  ptrdiff_t pitch;

 private:
  void fill_row(const char* source, Span across, ptrdiff_t channels, char* row, char* spare) const;

  ElementReader reader_;
  Strides source_;
  CopyMatrix copy_;
  ptrdiff_t most_rows_;
};

// Blocks of at most `most_outputs`, and fewer if their band would pass `most_bytes`. Columns come in `unit`s.
struct Blocks {
  Blocks(const Convolution& shape, ptrdiff_t element_bytes, ptrdiff_t most_outputs, ptrdiff_t most_bytes,
         ptrdiff_t unit);

  ptrdiff_t count() const { return rows.parts * columns.parts; }

  Cut rows, columns;
};

}  // namespace opserve
