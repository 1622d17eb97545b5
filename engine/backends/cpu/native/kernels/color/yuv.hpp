// The rows of any YUV format as a row each of Y, U and V. Only those that are interleaved pass through scratch.
#pragma once

#include "kernels/color/channels.hpp"

namespace opserve {

struct YuvFormat {
  Plane y, u, v;

  YuvFormat(const Arguments& arguments, const std::string& side)
      : y(arguments, side + "0"), u(arguments, side + "1"), v(arguments, side + "2") {}

  bool half_width() const { return u.width < y.width; }
  bool half_height() const { return u.height < y.height; }
  bool paired() const { return u.step > 1; }  // U and V alternate,
  bool packed() const { return y.step > 1; }  // and so do those pairs and Y.
  // The pairs start with this one. It need not be the format's U, since a caller may exchange U and V.
  const Plane& first_chroma() const { return u.offset < v.offset ? u : v; }

  // Two rows in the order that their channels are stored in.
  template <class Row>
  static Pair<Row> stored(const Plane& a, Row of_a, const Plane& b, Row of_b) {
    return a.offset < b.offset ? Pair<Row>{of_a, of_b} : Pair<Row>{of_b, of_a};
  }
  static uint8_t* row_of_both(const Plane& a, const Plane& b, void* image, size_t row) {
    return std::min(a.row(image, row), b.row(image, row));
  }
};

struct YuvRow {
  uint8_t *y, *u, *v;
};

// Where two rows share their chroma, the even one must come first.
class YuvRows {
 public:
  YuvRows(const YuvFormat& format, void* image, Scratch& scratch) : format_(format), image_(image) {
    for (auto& [y, u, v] : spare_) {
      y = scratch.take<uint8_t>(format.packed() * format.y.width);
      u = scratch.take<uint8_t>(format.paired() * format.u.width);
      v = scratch.take<uint8_t>(format.paired() * format.u.width);
    }
    pairs_ = scratch.take<uint8_t>(format.packed() * format.y.width);
  }

  // Where the row is read or written. It lasts until the row after next.
  YuvRow place(size_t row) const {
    const size_t chroma = row >> format_.half_height();
    return {format_.packed() ? spare_[row % 2].y : format_.y.row(image_, row),
            format_.paired() ? spare_[chroma % 2].u : format_.u.row(image_, chroma),
            format_.paired() ? spare_[chroma % 2].v : format_.v.row(image_, chroma)};
  }

  YuvRow read(size_t row) const {
    const auto& [y, u, v] = format_;
    const Plane& chroma = format_.first_chroma();
    const YuvRow to = place(row);
    if (format_.packed()) split_row<2>(packed_row(row), YuvFormat::stored(y, to.y, chroma, pairs_), y.width);
    if (starts_pairs(row)) split_row<2>(pairs(row), YuvFormat::stored(u, to.u, v, to.v), u.width);
    return to;
  }

  // Stores what was written to place(row).
  void write(size_t row) const {
    using Row = const uint8_t*;
    const auto& [y, u, v] = format_;
    const Plane& chroma = format_.first_chroma();
    const YuvRow from = place(row);
    if (starts_pairs(row)) merge_row<2>(YuvFormat::stored<Row>(u, from.u, v, from.v), pairs(row), u.width);
    if (format_.packed()) merge_row<2>(YuvFormat::stored<Row>(y, from.y, chroma, pairs_), packed_row(row), y.width);
  }

 private:
  bool starts_pairs(size_t row) const { return format_.paired() && !(format_.half_height() && row % 2); }
  uint8_t* packed_row(size_t row) const {
    return YuvFormat::row_of_both(format_.y, format_.first_chroma(), image_, row);
  }
  uint8_t* pairs(size_t row) const {
    return format_.packed() ? pairs_ : YuvFormat::row_of_both(format_.u, format_.v, image_, row / 2);
  }

  const YuvFormat& format_;
  void* image_;
  Pair<YuvRow> spare_;
  uint8_t* pairs_;
};

}  // namespace opserve
