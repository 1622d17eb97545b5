// Memory for large tensors. Fresh pages cost more than most kernels do, so freed blocks are kept for the next
// request, up to a bound. A block returns only when its last user lets go, so nobody sees it change.
#pragma once

#include <cstddef>

namespace opserve {

class Block {
 public:
  explicit Block(size_t size);  // Page-aligned and not cleared.
  ~Block();
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  void* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  void* data_;
  size_t size_;
};

// The size of the blocks that are kept for reuse.
size_t reusable_bytes();

// Returns the blocks that are kept for reuse, and the free pages of the heap, to the system.
void give_back();

}  // namespace opserve
