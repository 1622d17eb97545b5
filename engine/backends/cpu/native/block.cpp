#include "block.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <new>
#include <utility>

namespace opserve {
namespace {

#ifdef __SANITIZE_ADDRESS__

// Exact sizes and no reuse, so that AddressSanitizer sees every stray access.
void* acquire(size_t size) { return ::operator new(size); }
void release(void* data, size_t) { ::operator delete(data); }
void release_kept() {}
size_t count_kept() { return 0; }

#else

constexpr size_t kMostBytesKept = 64 << 20;
constexpr size_t kHugePage = 2 << 20;
constexpr size_t kGranule = 64 << 10;  // The largest page size of aarch64.

struct Mapping {
  void* data;
  size_t capacity;
};

std::mutex mutex;
std::deque<Mapping> kept;  // Newest first.
size_t bytes_kept = 0;

// Eight sizes to each doubling, so that similar requests share blocks.
size_t capacity_for(size_t size) {
  size_t step = kGranule;
  while (step * 16 < size) step *= 2;
  return std::max(step, (size + step - 1) / step * step);
}

void* map(size_t capacity) {
  // Huge pages spare the TLB, but only where they are aligned: map more, and trim both ends.
  const size_t slack = capacity >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, capacity + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  if (!slack) return mapped;
  const size_t head = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* data = static_cast<char*>(mapped) + head;
  if (head) munmap(mapped, head);
  munmap(data + capacity, slack - head);
  madvise(data, capacity, MADV_HUGEPAGE);
  return data;
}

void* acquire(size_t size) {
  const size_t capacity = capacity_for(size);
  {
    std::lock_guard lock(mutex);
    const auto found = std::find_if(kept.begin(), kept.end(), [&](Mapping m) { return m.capacity == capacity; });
    if (found != kept.end()) {
      void* data = found->data;
      bytes_kept -= capacity;
      kept.erase(found);
      return data;
    }
  }
  return map(capacity);
}

void release(void* data, size_t size) {
  const size_t capacity = capacity_for(size);
  if (capacity > kMostBytesKept) return (void)munmap(data, capacity);
  std::lock_guard lock(mutex);
  kept.push_front({data, capacity});
  for (bytes_kept += capacity; bytes_kept > kMostBytesKept; kept.pop_back()) {
    munmap(kept.back().data, kept.back().capacity);
    bytes_kept -= kept.back().capacity;
  }
}

void release_kept() {
  std::lock_guard lock(mutex);
  for (const Mapping mapping : std::exchange(kept, {})) munmap(mapping.data, mapping.capacity);
  bytes_kept = 0;
}

size_t count_kept() {
  std::lock_guard lock(mutex);
  return bytes_kept;
}

#endif

}  // namespace

Block::Block(size_t size) : data_(acquire(size)), size_(size) {}
Block::~Block() { release(data_, size_); }

size_t reusable_bytes() { return count_kept(); }

void give_back() {
  release_kept();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace opserve
