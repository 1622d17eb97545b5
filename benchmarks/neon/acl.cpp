// Runs the works that the arguments name on the Arm Compute Library. rows.py has the same work for opserve.
#include "acl.hpp"

namespace {

constexpr auto F32 = DataType::F32, Q8 = DataType::QASYMM8;
constexpr auto NCHW = DataLayout::NCHW, NHWC = DataLayout::NHWC;
const TensorShape kPlanes(128, 128, 64, 1), kPixels(64, 128, 128, 1), kBatch(64, 64, 64, 4);
const QuantizationInfo kScale(0.02f, 128);
float mean, stddev;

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
};

}  // namespace

int main(int argc, char** argv) {
  Scheduler::get().set_num_threads(1);
  for (int i = 1; i < argc; ++i) {
    Bench bench;
    kWorks.at(argv[i])(bench);
  }
}
