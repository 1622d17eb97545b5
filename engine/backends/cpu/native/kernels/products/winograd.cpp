// 3×3 convolution in tiles. A task transforms a few tiles, takes one matrix product for each point of a tile, and
// transforms those back, all within its caches.
#include "kernels/products/winograd.hpp"

#include "kernels/products/addend.hpp"
#include "kernels/products/band.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/results.hpp"
#include "kernels/products/tiles.hpp"

namespace opserve {
namespace {

constexpr ptrdiff_t kMostTiles = 30;             // Of one task.
constexpr ptrdiff_t kCachedWeights = 640 << 10;  // More than this come from far away, so a task takes more tiles.
constexpr ptrdiff_t kEnoughTasks = 8;
static_assert(kMostTiles % kMr == 0, "a task is rounded up to whole rows of a tile");

template <int kTile, class M>
class Winograd : public Launch {
  using Real = typename M::Scalar;
  using V = Vec<Real>;
  static constexpr ptrdiff_t kOne = sizeof(Real), kNr = kNrOf<M>;

 public:
  explicit Winograd(const Arguments& arguments)
      : shape_(arguments),
        reader_(ElementReader::of<Real>(arguments)),
        results_(arguments),
        addend_(arguments),
        cores_(arguments),
        across_(divide_up(shape_.columns.outputs, kTile)),
        per_item_(divide_up(shape_.rows.outputs, kTile) * across_),
        tiles_(shape_.items * per_item_, packed_bytes() > kCachedWeights ? kMostTiles : 2 * kMr, kMr),
        output_channels_(
            shape_.output_channels,
            divide_up(shape_.output_channels, divide_up(shape_.is_shared_out ? kEnoughTasks : 1, tiles_.parts)),
            kStrip),
        band_(reader_, shape_.source, shape_.rows, shape_.columns, kTile, std::min(across_, tiles_.size) * kTile,
              shape_.channels),
        tile_bytes_(round_up(kOne * shape_.channels, kVectorBytes)),
        elements_pitch_(tiles_.size * tile_bytes_ + kCacheLine),
        products_pitch_(tiles_.size * kOne * kStrip + kCacheLine),
        elements_at_(layout_.take(kPoints * elements_pitch_)),
        products_at_(layout_.take(kPoints * products_pitch_)),
        accumulators_at_(layout_.take(kTile * kTile * tiles_.size * kStripBytes)),
        spare_at_(layout_.take(band_.spare_bytes())),
        band_at_(layout_.take(band_.bytes())) {}

  // Each panel of output channels has a matrix for each point.
  size_t packed_bytes() const { return panel_at(round_up(shape_.output_channels, M::kChannels)) + kReadAheadBytes; }

  void pack(const char* weights, char* packed, Workers& workers) const {
    constexpr ptrdiff_t kChannels = 16;
    const Cut panels(shape_.output_channels, kNr, kNr), channels(shape_.channels, kChannels);
    workers.for_each(panels.parts * channels.parts, [&](size_t task) {
      const Span some = channels.take(task), output_channels = panels.take(task);
      const ptrdiff_t width = round_up(output_channels.count, M::kChannels);
      using Stored = std::conditional_t<kOne == 2, Half, float>;
      Stored taps[9][kChannels][kNr] = {};
      for (int tap = 0; tap < 9; ++tap) {
        const Strides& from = shape_.weights;
        matrix_copier(kOne)(weights + from.at(output_channels.first, tap / 3, tap % 3, some.first),
                            {from.channel, from.item}, reinterpret_cast<char*>(taps[tap]), {kOne * kNr, kOne},
                            some.count, output_channels.count);
      }
      for (ptrdiff_t channel = 0; channel < some.count; ++channel) {
        for (ptrdiff_t lane = 0; lane < width; lane += kLanes) {
          auto* const to = reinterpret_cast<Stored*>(packed + panel_at(output_channels.first)) +
                           (some.first + channel) * width + lane;
          transform_square<3, kSide, Transforms<kTile, float>::of_weights>(
              [&](int y, int x) OPSERVE_LAMBDA { return load_f32(&taps[3 * y + x][channel][lane]); },
              [&](int y, int x, F32 value)
                  OPSERVE_LAMBDA { store_f32(to + (y * kSide + x) * shape_.channels * width, value); });
        }
      }
    });
  }

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_each_with_scratch(
        tiles_.parts * output_channels_.parts, layout_.bytes, [&](size_t task, char* scratch) {
          const Span tiles = tiles_.take(task), output_channels = output_channels_.take(task);
          for_pieces(tiles, [&](const Piece& piece) {
            transform_elements(static_cast<const char*>(buffers[0]), piece, scratch);
          });
          for (ptrdiff_t done = 0; done < output_channels.count; done += kStrip) {
            const Span strip{output_channels.first + done, std::min(kStrip, output_channels.count - done)};
            multiply_points(static_cast<const char*>(buffers[1]), tiles.count, strip, scratch);
            alignas(kCacheLine) Real bias[kStrip];
            shape_.read_bias(buffers, strip.first, strip.count, bias);
            for_pieces(tiles, [&](const Piece& piece) { transform_products(buffers, piece, strip, bias, scratch); });
          }
        });
  }

 private:
  static constexpr ptrdiff_t kSide = kTile + 2, kPoints = kSide * kSide;

  // Those of a task's tiles that lie in one row.
  struct Piece {
    ptrdiff_t item, y, x;  // Of the first output.
    Span tiles;            // Among the task's.
  };

  size_t panel_at(ptrdiff_t output_channel) const { return output_channel * kPoints * shape_.channels * kOne; }

  template <class Body>
  void for_pieces(Span tiles, const Body& body) const {
    for (ptrdiff_t done = 0; done < tiles.count;) {
      const ptrdiff_t tile = tiles.first + done, column = tile % across_;
      const ptrdiff_t count = std::min(tiles.count - done, across_ - column);
      body(Piece{tile / per_item_, tile % per_item_ / across_ * kTile, column * kTile, {done, count}});
      done += count;
    }
  }

  void transform_elements(const char* source, const Piece& piece, char* scratch) const {
    band_.fill(source + shape_.source.at(piece.item, 0, 0, 0), {piece.y, kTile}, {piece.x, piece.tiles.count * kTile},
               shape_.channels, scratch + band_at_, scratch + spare_at_);
    const ptrdiff_t element = kOne * shape_.channels, row = band_.pitch, point = elements_pitch_;
    for (ptrdiff_t tile = 0; tile < piece.tiles.count; ++tile) {
      for (ptrdiff_t lanes_at = 0; lanes_at < element; lanes_at += kVectorBytes) {
        const char* from = scratch + band_at_ + tile * kTile * element + lanes_at;
        char* to = scratch + elements_at_ + (piece.tiles.first + tile) * tile_bytes_ + lanes_at;
        transform_square<kSide, kSide, Transforms<kTile, Real>::of_elements>(
            [&](int y, int x) OPSERVE_LAMBDA { return load<V>(from + y * row + x * element); },
            [&](int, int, V value) OPSERVE_LAMBDA { store(std::exchange(to, to + point), value); });
      }
    }
  }

  void multiply_points(const char* packed, ptrdiff_t count, Span strip, char* scratch) const {
    const char* elements[kMostTiles];
    char* products[kMostTiles];
    for (ptrdiff_t tile = 0; tile < count; ++tile) {
      elements[tile] = scratch + elements_at_ + tile * tile_bytes_;
      products[tile] = scratch + products_at_ + tile * kOne * kStrip;
    }
    const V zeros[kTileVectors] = {};
    const char* weights = packed + panel_at(strip.first);
    Tiles tiles{
        count, elements, nullptr, nullptr, weights, zeros, {products, 0}, {products, 0}, cores_.is_on_in_order_core()};
    for (ptrdiff_t done = 0; done < strip.count; done += kNr) {
      const size_t vectors = divide_up(std::min(kNr, strip.count - done), M::kChannels);
      for (ptrdiff_t point = 0; point < kPoints; ++point) {
        tiles.from.offset = tiles.to.offset = point * products_pitch_ + kOne * done;
        tiles.weights = multiply_in_passes<M>(tiles, {point * elements_pitch_, kOne * shape_.channels}, vectors);
      }
    }
  }

  void transform_products(void* const* buffers, const Piece& piece, Span strip, const Real* bias, char* scratch) const {
    const Strides& strides = shape_.target;
    char* const target = static_cast<char*>(buffers[2]) + strides.at(piece.item, piece.y, piece.x, strip.first);
    const ptrdiff_t whole = piece.tiles.count * kTile, rows = std::min<ptrdiff_t>(kTile, shape_.rows.outputs - piece.y);
    const ptrdiff_t columns = std::min(whole, shape_.columns.outputs - piece.x), point = products_pitch_;
    const bool goes_to_target = results_.go_to_target(strip.count, M::kChannels) && rows == kTile && columns == whole;
    char* const accumulators = goes_to_target ? target : scratch + accumulators_at_;
    const MatrixStrides steps =
        goes_to_target ? MatrixStrides{strides.row, strides.column} : MatrixStrides{whole * kStripBytes, kStripBytes};
    const V low = splat(Real(results_.low())), high = splat(Real(results_.high()));
    for (ptrdiff_t tile = 0; tile < piece.tiles.count; ++tile) {
      for (ptrdiff_t lane = 0; lane < strip.count; lane += M::kChannels) {
        const char* from = scratch + products_at_ + kOne * ((piece.tiles.first + tile) * kStrip + lane);
        char* const to = accumulators + tile * kTile * steps.column + kOne * lane;
        const V added = load<V>(bias + lane);
        transform_square<kSide, kTile, Transforms<kTile, Real>::of_products>(
            [&](int y, int x) OPSERVE_LAMBDA { return load<V>(from + (y * kSide + x) * point); },
            [&](int y, int x, V value)
                OPSERVE_LAMBDA { store(to + y * steps.row + x * steps.column, clamp(value + added, low, high)); });
      }
    }
    for (ptrdiff_t y = 0; y < rows; ++y) {
      if (goes_to_target) {
        results_.finish_in_target(target + y * strides.row, columns, strip.count);
      } else {
        results_.store_strips(accumulators + y * steps.row, columns, strip, target + y * strides.row);
      }
    }
    addend_.add(buffers, piece.item, {piece.y, rows}, {piece.x, columns}, strip);
  }

  Convolution shape_;
  ElementReader reader_;
  Results results_;
  Addend addend_;
  CoreTypes cores_;
  ptrdiff_t across_, per_item_;  // Tiles.
  Cut tiles_, output_channels_;
  Band band_;
  ptrdiff_t tile_bytes_;
  // From one point's matrix to the next. The odd line keeps a tile's points out of each other's cache sets.
  ptrdiff_t elements_pitch_, products_pitch_;
  ScratchLayout layout_;
  size_t elements_at_, products_at_, accumulators_at_, spare_at_, band_at_;
};

template <class M>
using SmallTiles = Winograd<2, M>;
template <class M>
using LargeTiles = Winograd<4, M>;

const Kernel kernel("convolve_winograd", [](const Arguments& arguments) {
  if (arguments.integer("tile") == 2) return make_method_with<SmallTiles, OPSERVE_FLOAT_MULTIPLIERS>(arguments);
  return make_method_with<LargeTiles, OPSERVE_FLOAT_MULTIPLIERS>(arguments);
});

}  // namespace
}  // namespace opserve
