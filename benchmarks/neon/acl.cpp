// Runs the works that the arguments name on the Arm Compute Library. rows.py has the same work for opserve.
#include "acl.hpp"

namespace {

constexpr auto F32 = DataType::F32, Q8 = DataType::QASYMM8;
constexpr auto NCHW = DataLayout::NCHW, NHWC = DataLayout::NHWC;
const TensorShape kPlanes(128, 128, 64, 1), kPixels(64, 128, 128, 1), kBatch(64, 64, 64, 4);
const QuantizationInfo kScale(0.02f, 128);
float mean, stddev;

using Function = ActivationLayerInfo::ActivationFunction;

Tensor* maps(Bench& b, DataType type, DataLayout layout, unsigned channels, unsigned side) {
  const auto shape = layout == NHWC ? TensorShape(channels, side, side) : TensorShape(side, side, channels);
  return b.tensor(shape, type, layout, type == Q8 ? kScale : QuantizationInfo());
}
Tensor* floats(Bench& b) { return maps(b, F32, NHWC, 64, 56); }
Tensor* bytes(Bench& b) { return maps(b, Q8, NHWC, 64, 56); }
Tensor* planar(Bench& b) { return maps(b, F32, NCHW, 64, 56); }
Tensor* scores(Bench& b) { return b.tensor({1000, 128}, F32); }
Tensor* term(Bench& b) { return b.tensor(TensorShape(64), F32); }
Tensor* bias(Bench& b, DataType type, unsigned count) {
  return b.tensor(TensorShape(count), type == Q8 ? DataType::S32 : F32);
}

PadStrideInfo sliding(unsigned taps, unsigned stride) { return {stride, stride, (taps - 1) / 2, (taps - 1) / 2}; }

void fully_connected(Bench& b, DataType type) {
  const auto of = [&](TensorShape shape) { return b.tensor(shape, type, NCHW, kScale); };
  b.count<NEFullyConnectedLayer>(of(TensorShape(1024)), of({1024, 1000}), bias(b, type, 1000), of(TensorShape(1000)));
}

// The last argument, fast math, lets it choose any of its Winograd tiles.
void convolution(Bench& b, DataType type, unsigned channels, unsigned kernels, unsigned side, unsigned taps,
                 unsigned stride) {
  b.count<NEConvolutionLayer>(maps(b, type, NHWC, channels, side),
                              b.tensor({channels, taps, taps, kernels}, type, NHWC, kScale), bias(b, type, kernels),
                              maps(b, type, NHWC, kernels, side / stride), sliding(taps, stride), WeightsInfo(),
                              Size2D(1, 1), ActivationLayerInfo(), true);
}

void depthwise(Bench& b, DataType type, unsigned stride) {
  b.count<NEDepthwiseConvolutionLayer>(maps(b, type, NHWC, 144, 56), b.tensor({144, 3, 3}, type, NHWC, kScale),
                                       bias(b, type, 144), maps(b, type, NHWC, 144, 56 / stride), sliding(3, stride));
}

void pooling(Bench& b, DataType type, DataLayout layout, PoolingType kind, unsigned stride) {
  b.count<NEPoolingLayer>(maps(b, type, layout, 64, 56), maps(b, type, layout, 64, 56 / stride),
                          PoolingLayerInfo(kind, 3, layout, sliding(3, stride)));
}

const Works kWorks = {
    {"instance_normalization F32 NCHW",
     [](Bench& b) { b.count<NEInstanceNormalizationLayer>(b.tensor(kPlanes, F32), b.tensor(kPlanes, F32)); }},
    {"instance_normalization F32 NHWC",
     [](Bench& b) {
       b.count<NEInstanceNormalizationLayer>(b.tensor(kPixels, F32, NHWC), b.tensor(kPixels, F32, NHWC));
     }},
    {"mean_stddev U8", [](Bench& b) { b.count<NEMeanStdDev>(b.image(Format::U8), &mean, &stddev); }},
    {"dequantize QASYMM8",
     [](Bench& b) { b.count<NEDequantizationLayer>(b.tensor(kPlanes, Q8, NCHW, kScale), b.tensor(kPlanes, F32)); }},
    {"quantize QASYMM8",
     [](Bench& b) { b.count<NEQuantizationLayer>(b.tensor(kPlanes, F32), b.tensor(kPlanes, Q8, NCHW, kScale)); }},
    {"batch_to_space_nd F32 NCHW",
     [](Bench& b) { b.count<NEBatchToSpaceLayer>(b.tensor(kBatch, F32), 2, 2, b.tensor(kPlanes, F32)); }},
    {"batch_to_space_nd F32 NHWC",
     [](Bench& b) { b.count<NEBatchToSpaceLayer>(b.tensor(kBatch, F32, NHWC), 2, 2, b.tensor(kPixels, F32, NHWC)); }},
    {"space_to_batch_nd F32 NCHW",
     [](Bench& b) {
       b.count<NESpaceToBatchLayer>(b.tensor(kPlanes, F32), 2, 2, Size2D(), Size2D(), b.tensor(kBatch, F32));
     }},
    {"space_to_batch_nd F32 NHWC",
     [](Bench& b) {
       b.count<NESpaceToBatchLayer>(b.tensor(kPixels, F32, NHWC), 2, 2, Size2D(), Size2D(),
                                    b.tensor(kBatch, F32, NHWC));
     }},
    {"gemm F32 256³",
     [](Bench& b) {
       b.count<NEGEMM>(b.tensor({256, 256}, F32), b.tensor({256, 256}, F32), nullptr, b.tensor({256, 256}, F32), 1.f,
                       0.f, GEMMInfo(false, false, true));
     }},
    {"fully_connected F32 1024→1000", [](Bench& b) { fully_connected(b, F32); }},
    {"convolution F32 3×3", [](Bench& b) { convolution(b, F32, 64, 64, 56, 3, 1); }},
    {"convolution F32 1×1", [](Bench& b) { convolution(b, F32, 64, 256, 56, 1, 1); }},
    {"convolution F32 7×7 stride 2", [](Bench& b) { convolution(b, F32, 3, 64, 224, 7, 2); }},
    {"convolution F32 depthwise", [](Bench& b) { depthwise(b, F32, 1); }},
    {"convolution F32 depthwise stride 2", [](Bench& b) { depthwise(b, F32, 2); }},
    {"fully_connected QASYMM8 1024→1000", [](Bench& b) { fully_connected(b, Q8); }},
    {"convolution QASYMM8 3×3", [](Bench& b) { convolution(b, Q8, 64, 64, 56, 3, 1); }},
    {"convolution QASYMM8 1×1", [](Bench& b) { convolution(b, Q8, 64, 256, 56, 1, 1); }},
    {"convolution QASYMM8 7×7 stride 2", [](Bench& b) { convolution(b, Q8, 3, 64, 224, 7, 2); }},
    {"convolution QASYMM8 depthwise", [](Bench& b) { depthwise(b, Q8, 1); }},
    {"convolution QASYMM8 depthwise stride 2", [](Bench& b) { depthwise(b, Q8, 2); }},
    {"deconvolution F32 2×2",
     [](Bench& b) {
       b.count<NEDeconvolutionLayer>(floats(b), b.tensor({64, 2, 2, 32}, F32, NHWC), b.tensor(TensorShape(32), F32),
                                     maps(b, F32, NHWC, 32, 112), sliding(2, 2));
     }},
    {"pooling MAX F32 NHWC", [](Bench& b) { pooling(b, F32, NHWC, PoolingType::MAX, 2); }},
    {"pooling MAX F32 NCHW", [](Bench& b) { pooling(b, F32, NCHW, PoolingType::MAX, 2); }},
    {"pooling AVG F32 NHWC", [](Bench& b) { pooling(b, F32, NHWC, PoolingType::AVG, 1); }},
    {"pooling MAX QASYMM8 NHWC", [](Bench& b) { pooling(b, Q8, NHWC, PoolingType::MAX, 2); }},
    {"pooling AVG QASYMM8 NHWC", [](Bench& b) { pooling(b, Q8, NHWC, PoolingType::AVG, 1); }},
    {"activation RELU F32",
     [](Bench& b) { b.count<NEActivationLayer>(floats(b), floats(b), ActivationLayerInfo(Function::RELU, 1, 1)); }},
    {"activation LOGISTIC F32",
     [](Bench& b) { b.count<NEActivationLayer>(floats(b), floats(b), ActivationLayerInfo(Function::LOGISTIC, 1, 1)); }},
    {"activation TANH F32",
     [](Bench& b) { b.count<NEActivationLayer>(floats(b), floats(b), ActivationLayerInfo(Function::TANH, 1, 1)); }},
    {"activation HARD_SWISH F32",
     [](Bench& b) {
       b.count<NEActivationLayer>(floats(b), floats(b), ActivationLayerInfo(Function::HARD_SWISH, 1, 1));
     }},
    {"activation HARD_SWISH QASYMM8",
     [](Bench& b) { b.count<NEActivationLayer>(bytes(b), bytes(b), ActivationLayerInfo(Function::HARD_SWISH)); }},
    {"elementwise ADD F32",
     [](Bench& b) { b.count<NEArithmeticAddition>(floats(b), floats(b), floats(b), ConvertPolicy::SATURATE); }},
    {"elementwise ADD QASYMM8",
     [](Bench& b) { b.count<NEArithmeticAddition>(bytes(b), bytes(b), bytes(b), ConvertPolicy::SATURATE); }},
    {"batch_normalization F32 NHWC",
     [](Bench& b) { b.count<NEBatchNormalizationLayer>(floats(b), floats(b), term(b), term(b), term(b), term(b)); }},
    {"batch_normalization F32 NCHW",
     [](Bench& b) { b.count<NEBatchNormalizationLayer>(planar(b), planar(b), term(b), term(b), term(b), term(b)); }},
    {"normalization CROSS_MAP F32",
     [](Bench& b) {
       b.count<NENormalizationLayer>(planar(b), planar(b), NormalizationLayerInfo(NormType::CROSS_MAP, 5, 1e-4f, .75f));
     }},
    {"softmax F32", [](Bench& b) { b.count<NESoftmaxLayer>(scores(b), scores(b)); }},
    {"l2_normalize F32", [](Bench& b) { b.count<NEL2NormalizeLayer>(scores(b), scores(b), 0); }},
    {"reduce SUM F32",
     [](Bench& b) {
       b.count<NEReductionOperation>(scores(b), b.tensor({1, 128}, F32), 0, ReductionOperation::SUM);
     }},
    {"cast U8 to F32",
     [](Bench& b) {
       b.count<NECast>(b.tensor({1000, 128}, DataType::U8), scores(b), ConvertPolicy::SATURATE);
     }},
    {"permute F32",
     [](Bench& b) {
       b.count<NEPermute>(planar(b), b.tensor({64, 56, 56}, F32), PermutationVector(2u, 0u, 1u));
     }},
    {"reshape F32",
     [](Bench& b) {
       b.count<NEReshapeLayer>(scores(b), b.tensor({500, 256}, F32));
     }},
    {"slice F32",
     [](Bench& b) {
       b.count<NESlice>(scores(b), b.tensor({800, 128}, F32), Coordinates(100, 0), Coordinates(900, 128));
     }},
    {"pad F32",
     [](Bench& b) {
       b.count<NEPadLayer>(planar(b), maps(b, F32, NCHW, 64, 58), PaddingList{{1, 1}, {1, 1}});
     }},
    {"concatenate F32",
     [](Bench& b) {
       b.count<NEConcatenateLayer>(std::vector<const ITensor*>{floats(b), floats(b)}, maps(b, F32, NHWC, 128, 56), 0);
     }},
    {"depth_to_space F32", [](Bench& b) { b.count<NEDepthToSpaceLayer>(floats(b), maps(b, F32, NHWC, 16, 112), 2); }},
    {"space_to_depth F32", [](Bench& b) { b.count<NESpaceToDepthLayer>(floats(b), maps(b, F32, NHWC, 256, 28), 2); }},
};

}  // namespace

int main(int argc, char** argv) {
  Scheduler::get().set_num_threads(1);
  for (int i = 1; i < argc; ++i) {
    Bench bench;
    (kWorks.count(argv[i]) ? kWorks : kVisionWorks).at(argv[i])(bench);
  }
}
