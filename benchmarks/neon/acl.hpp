// What it takes to run a function of the Arm Compute Library between the counter's marks.
#pragma once

#include <arm_compute/runtime/NEON/NEFunctions.h>
#include <arm_compute/runtime/Scheduler.h>
#include <arm_compute/runtime/Tensor.h>
#include <unistd.h>

#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <random>
#include <string>

using namespace arm_compute;

// Tensors get their memory only after `configure`, which may ask for padding.
class Bench {
 public:
  // ACL lists the innermost dimension first.
  Tensor* tensor(TensorShape shape, DataType type, DataLayout layout = DataLayout::NCHW, QuantizationInfo q = {}) {
    return add(TensorInfo(shape, 1, type, q).set_data_layout(layout));
  }
  Tensor* image(Format format, unsigned width = 1920, unsigned height = 1080) {
    return add(TensorInfo(width, height, format));
  }
  // The grey frame in the file that FRAME names, moved left by `shift`.
  Tensor* photo(int shift = 0) { return photos_.emplace(image(Format::U8), shift).first->first; }
  Tensor* add(const ITensorInfo& info) {
    tensors_.emplace_back().allocator()->init(TensorInfo(info));
    return &tensors_.back();
  }

  template <class Function, class... Arguments>
  void count(Arguments&&... arguments) {
    Function function;
    function.configure(std::forward<Arguments>(arguments)...);
    allocate();
    count([&] { function.run(); });
  }

  void allocate() {
    for (Tensor& tensor : tensors_) fill(tensor);
    for (const auto [image, shift] : photos_) {
      std::ifstream file(std::getenv("FRAME"), std::ios::binary);
      file.seekg(shift);
      for (int y = 0; y < 1080; ++y) file.read(reinterpret_cast<char*>(image->ptr_to_element({0, y})), 1920);
    }
  }

  static void count(const std::function<void()>& run) {
    run();  // The first run packs weights.
    close(-1001);
    run();
    close(-1002);
  }

 private:
  static void fill(Tensor& tensor) {
    tensor.allocator()->allocate();
    std::minstd_rand random;
    const size_t bytes = tensor.info()->total_size();
    if (tensor.info()->data_type() == DataType::F32) {
      std::generate_n(reinterpret_cast<float*>(tensor.buffer()), bytes / 4, [&] { return random() % 2001 / 1e3f - 1; });
    } else {
      std::generate_n(tensor.buffer(), bytes, [&] { return random() >> 8; });
    }
  }

  std::deque<Tensor> tensors_;
  std::map<Tensor*, int> photos_;
};

using Works = std::map<std::string, std::function<void(Bench&)>>;
extern const Works kVisionWorks;
