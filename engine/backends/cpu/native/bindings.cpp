// The Python module engine._native. engine/_native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "block.hpp"
#include "instruction_sets.hpp"
#include "plan.hpp"
#include "thinning.hpp"
#include "thread_pool.hpp"

namespace nb = nanobind;
using namespace opserve;

namespace {

// Holds Python buffers in place while the GIL is released.
class Views {
 public:
  explicit Views(size_t count) { views_.reserve(count); }
  ~Views() {
    for (auto& view : views_) PyBuffer_Release(&view);
  }

  void* open(nb::handle object, size_t size) {
    Py_buffer view;
    if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
    views_.push_back(view);
    if (static_cast<size_t>(view.len) != size) throw std::invalid_argument("a buffer's size differs from the plan's");
    return view.buf;
  }

 private:
  std::vector<Py_buffer> views_;
};

void run(const Plan& plan, ThreadPool& pool, const nb::list& memories, const std::vector<size_t>& sizes) {
  if (memories.size() != sizes.size()) throw std::invalid_argument("the plan has another number of buffers");
  Views views(sizes.size());
  std::vector<void*> pointers(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) pointers[i] = views.open(memories[i], sizes[i]);
  nb::gil_scoped_release unlocked;
  plan.run(pointers.data(), pool);
}

void copy(ThreadPool& pool, nb::handle target, nb::handle source, size_t size) {
  Views views(2);
  char *to = static_cast<char*>(views.open(target, size)), *from = static_cast<char*>(views.open(source, size));
  nb::gil_scoped_release unlocked;
  pool.for_ranges(size, kTaskBytes,
                  [&](size_t begin, size_t end) { std::memcpy(to + begin, from + begin, end - begin); });
}

void thin_points(nb::handle points, size_t count, double distance, nb::handle kept) {
  Views views(2);
  void *from = views.open(points, 2 * count * sizeof(double)), *to = views.open(kept, count);
  nb::gil_scoped_release unlocked;
  thin(static_cast<double*>(from), count, distance, static_cast<bool*>(to));
}

int lend_block(PyObject* self, Py_buffer* view, int flags) {
  const Block& block = *nb::inst_ptr<Block>(self);
  return PyBuffer_FillInfo(view, self, block.data(), block.size(), /*readonly=*/0, flags);
}

PyType_Slot kBlockSlots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(lend_block)}, {0, nullptr}};

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // A server's threads may still hold plans when the interpreter ends.

  module.def("cpu_features", cpu_features);
  module.def("instruction_sets", instruction_sets);
  module.def("thin", thin_points);
  module.def("reusable_bytes", reusable_bytes);
  module.def("give_back", give_back);

  nb::class_<Block>(module, "Block", nb::type_slots(kBlockSlots)).def(nb::init<size_t>());
  nb::class_<ThreadPool>(module, "ThreadPool").def(nb::init<size_t>()).def("copy", copy);
  nb::class_<KernelLibrary>(module, "KernelLibrary")
      .def(nb::init<const std::string&, const std::string&>())
      .def("result_bytes", [](const KernelLibrary& library, const std::string& kernel,
                              std::map<std::string, Arguments::Value> arguments) {
        return library.make_launch(kernel, Arguments(std::move(arguments)))->result_bytes();
      });
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<>())
      .def("append",
           [](Plan& plan, const KernelLibrary& library, const std::string& kernel, std::vector<Plan::Address> addresses,
              std::map<std::string, Arguments::Value> arguments) {
             plan.append(library.make_launch(kernel, Arguments(std::move(arguments))), std::move(addresses));
           })
      .def("run", run);
}
