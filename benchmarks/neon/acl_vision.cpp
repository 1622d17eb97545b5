// The vision works, on the Arm Compute Library.
#include <arm_compute/runtime/Array.h>
#include <arm_compute/runtime/Distribution1D.h>
#include <arm_compute/runtime/HOG.h>
#include <arm_compute/runtime/MultiImage.h>
#include <arm_compute/runtime/Pyramid.h>

#include <numeric>

#include "acl.hpp"

namespace {

constexpr auto U8 = Format::U8, S16 = Format::S16, RGB = Format::RGB888;
constexpr auto kBorder = BorderMode::REPLICATE;
constexpr auto kBilinear = InterpolationPolicy::BILINEAR, kNearest = InterpolationPolicy::NEAREST_NEIGHBOR;
// By columns.
const std::array<float, 9> kAffine = {0.98f, 0.17f, -0.17f, 0.98f, 110.3f, -150.6f};
const std::array<float, 9> kPerspective = {0.98f, 0.17f, 2e-5f, -0.17f, 0.98f, 1e-5f, 110.3f, -150.6f, 1};
const HOGInfo kPeople({8, 8}, {16, 16}, {64, 128}, {8, 8}, 9);

template <class Function>
void filter(Bench& b) {
  b.count<Function>(b.image(U8), b.image(U8), kBorder);
}

template <class Function, int kSide>
void weighted(Bench& b) {
  int16_t matrix[kSide * kSide];
  std::iota(matrix, matrix + kSide * kSide, 1);
  b.count<Function>(b.image(U8), b.image(U8), matrix, 0, kBorder);
}

template <class Function>
void gradient(Bench& b) {
  b.count<Function>(b.image(U8), b.image(S16), b.image(S16), kBorder);
}

void scale(Bench& b, InterpolationPolicy policy, unsigned width, unsigned height) {
  b.count<NEScale>(b.image(U8), b.image(U8, width, height), ScaleKernelInfo(policy, kBorder));
}

void from_nv12(Bench& b) {
  MultiImage frame;
  frame.init_auto_padding(1920, 1080, Format::NV12);
  frame.allocate();
  b.count<NEColorConvert>(&frame, b.image(RGB));
}

void to_nv12(Bench& b) {
  MultiImage frame;
  frame.init_auto_padding(1920, 1080, Format::NV12);
  frame.allocate();
  b.count<NEColorConvert>(b.image(RGB), &frame);
}

void remap(Bench& b) {
  Tensor *xs = b.image(Format::F32), *ys = b.image(Format::F32);
  NERemap function;
  function.configure(b.image(U8), xs, ys, b.image(U8), kBilinear, kBorder);
  b.allocate();
  for (int i = 0; i < 1920 * 1080; ++i) {
    for (Tensor* map : {xs, ys}) *reinterpret_cast<float*>(map->ptr_to_element({i % 1920, i / 1920})) = 500.5f;
  }
  b.count([&] { function.run(); });
}

struct Levels : Pyramid {
  NEGaussianPyramidHalf function;

  explicit Levels(Tensor* image) {
    init_auto_padding(PyramidInfo(4, SCALE_PYRAMID_HALF, 1920, 1080, U8));
    function.configure(image, this, kBorder, 0);
    allocate();
  }
};

void pyramid(Bench& b) {
  Levels levels(b.image(U8));
  b.allocate();
  b.count([&] { levels.function.run(); });
}

// With both pyramids, which are part of opserve's work.
void optical_flow(Bench& b) {
  Levels before(b.photo()), after(b.photo(3));
  KeyPointArray points(1000), found(1000);
  for (int i = 0; i < 1000; ++i) {
    KeyPoint point;
    point.x = 180 + i % 40 * 40, point.y = 140 + i / 40 * 32, point.tracking_status = 1;
    points.push_back(point);
  }
  NEOpticalFlow flow;
  flow.configure(&before, &after, &points, &points, &found, Termination::TERM_CRITERIA_BOTH, 0.01f, 10, 21, false,
                 kBorder);
  b.allocate();
  b.count([&] { before.function.run(), after.function.run(), flow.run(); });
}

void hog(Bench& b, bool detect) {
  HOG model;
  model.init(kPeople);
  std::fill_n(model.descriptor(), kPeople.descriptor_size(), 0.01f);
  Tensor* blocks = b.add(TensorInfo(kPeople, 1920, 1080));
  DetectionWindowArray windows(1000);
  NEHOGDescriptor describe;
  NEHOGDetector score;
  describe.configure(b.photo(), blocks, &model, kBorder);
  score.configure(blocks, &model, &windows, {8, 8}, 1000);
  b.allocate();
  b.count([&] { describe.run(), detect ? score.run() : void(); });
}

void min_max_location(Bench& b) {
  int32_t least, greatest;
  uint32_t counts[2];
  Coordinates2DArray first(1024), second(1024);
  b.count<NEMinMaxLocation>(b.photo(), &least, &greatest, &first, &second, counts, counts + 1);
}

}  // namespace

const Works kVisionWorks = {
    {"color_convert NV12 to RGB888", from_nv12},
    {"color_convert RGB888 to NV12", to_nv12},
    {"color_convert YUYV422 to RGB888",
     [](Bench& b) { b.count<NEColorConvert>(b.image(Format::YUYV422), b.image(RGB)); }},
    {"color_convert RGB888 to U8", [](Bench& b) { b.count<NEColorConvert>(b.image(RGB), b.image(U8)); }},
    {"channel_extract RGB888", [](Bench& b) { b.count<NEChannelExtract>(b.image(RGB), Channel::G, b.image(U8)); }},
    {"channel_combine RGB888",
     [](Bench& b) { b.count<NEChannelCombine>(b.image(U8), b.image(U8), b.image(U8), nullptr, b.image(RGB)); }},
    {"scale BILINEAR", [](Bench& b) { scale(b, kBilinear, 1280, 720); }},
    {"scale NEAREST_NEIGHBOR", [](Bench& b) { scale(b, kNearest, 1280, 720); }},
    {"scale AREA", [](Bench& b) { scale(b, InterpolationPolicy::AREA, 640, 360); }},
    {"warp_affine BILINEAR",
     [](Bench& b) { b.count<NEWarpAffine>(b.image(U8), b.image(U8), kAffine, kBilinear, kBorder); }},
    {"warp_affine NEAREST_NEIGHBOR",
     [](Bench& b) { b.count<NEWarpAffine>(b.image(U8), b.image(U8), kAffine, kNearest, kBorder); }},
    {"warp_perspective BILINEAR",
     [](Bench& b) { b.count<NEWarpPerspective>(b.image(U8), b.image(U8), kPerspective, kBilinear, kBorder); }},
    {"remap BILINEAR", remap},
    {"threshold BINARY",
     [](Bench& b) {
       b.count<NEThreshold>(b.image(U8), b.image(U8), ThresholdKernelInfo(99, 0, 255, ThresholdType::BINARY, 0));
     }},
    {"non_linear_filter MEDIAN 3×3", filter<NEMedian3x3>},
    {"non_linear_filter MIN 3×3", filter<NEErode>},
    {"non_linear_filter MEDIAN 5×5",
     [](Bench& b) {
       const std::vector<uint8_t> mask(25, 255);
       b.count<NENonLinearFilter>(b.image(U8), b.image(U8), NonLinearFilterFunction::MEDIAN, 5, MatrixPattern::BOX,
                                  mask.data(), kBorder);
     }},
    {"filter GAUSSIAN 3×3", filter<NEGaussian3x3>},
    {"filter GAUSSIAN 5×5", filter<NEGaussian5x5>},
    {"filter BOX 3×3", filter<NEBox3x3>},
    {"filter matrix 3×3", weighted<NEConvolution3x3, 3>},
    {"filter matrix 7×7", weighted<NEConvolution7x7, 7>},
    {"gradient SOBEL 3×3", gradient<NESobel3x3>},
    {"gradient SOBEL 5×5", gradient<NESobel5x5>},
    {"magnitude S16", [](Bench& b) { b.count<NEMagnitude>(b.image(S16), b.image(S16), b.image(S16)); }},
    {"phase S16", [](Bench& b) { b.count<NEPhase>(b.image(S16), b.image(S16), b.image(U8)); }},
    {"canny_edge L1NORM", [](Bench& b) { b.count<NECannyEdge>(b.photo(), b.image(U8), 180, 60, 3, 1, kBorder); }},
    {"histogram U8",
     [](Bench& b) {
       Distribution1D bins(256, 0, 256);
       b.count<NEHistogram>(b.photo(), &bins);
     }},
    {"equalize_histogram U8", [](Bench& b) { b.count<NEEqualizeHistogram>(b.photo(), b.image(U8)); }},
    {"integral_image U8", [](Bench& b) { b.count<NEIntegralImage>(b.image(U8), b.image(Format::U32)); }},
    {"min_max_location U8", min_max_location},
    {"gaussian_pyramid HALF", pyramid},
    {"harris_corners 3×3",
     [](Bench& b) {
       KeyPointArray corners(100000);
       b.count<NEHarrisCorners>(b.photo(), 1e-3f, 5.f, 0.04f, 3, 3, &corners, kBorder);
     }},
    {"fast_corners suppressed",
     [](Bench& b) {
       KeyPointArray corners(100000);
       b.count<NEFastCorners>(b.photo(), 40.f, true, &corners, BorderMode::UNDEFINED);
     }},
    {"optical_flow 1000 points", optical_flow},
    {"hog_descriptor 8×8 cells", [](Bench& b) { hog(b, false); }},
    {"hog_detect 64×128", [](Bench& b) { hog(b, true); }},
};
