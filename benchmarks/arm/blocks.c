// A qemu plugin. For each stretch between close(-1001) and close(-1002), it adds a line to the file BLOCK_COUNTS: each
// block of instructions that ran, as COUNT:CODE with the code in hexadecimal. The program must keep to one thread.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Debian 12 ships no plugin header, so the few calls that are used are declared here.
typedef uint64_t u64;
size_t qemu_plugin_tb_n_insns(const void*);
void* qemu_plugin_tb_get_insn(const void*, size_t);
const void* qemu_plugin_insn_data(const void*);
void qemu_plugin_register_vcpu_tb_trans_cb(u64, void (*)(u64, void*));
void qemu_plugin_register_vcpu_tb_exec_inline(void*, int, void*, u64);
void qemu_plugin_register_vcpu_syscall_cb(u64, void*);
int qemu_plugin_version = 1;

enum { kClose = 57, kStart = -1001, kStop = -1002, kAddToCounter = 0, kInstructionBytes = 4 };

typedef struct Block {
  struct Block* next;
  u64 count;
  size_t size;
  unsigned char code[];
} Block;

static Block* blocks;

static void on_translate(u64 id, void* translated) {
  const size_t size = kInstructionBytes * qemu_plugin_tb_n_insns(translated);
  Block* block = calloc(1, sizeof(Block) + size);
  for (size_t at = 0; at < size; at += kInstructionBytes) {
    const void* instruction = qemu_plugin_tb_get_insn(translated, at / kInstructionBytes);
    memcpy(block->code + at, qemu_plugin_insn_data(instruction), kInstructionBytes);
  }
  block->size = size, block->next = blocks, blocks = block;
  qemu_plugin_register_vcpu_tb_exec_inline(translated, kAddToCounter, &block->count, 1);
}

static void write_counts(void) {
  FILE* file = fopen(getenv("BLOCK_COUNTS"), "a");
  for (Block* block = blocks; block; block = block->next) {
    if (!block->count) continue;
    fprintf(file, "%" PRIu64 ":", block->count);
    for (size_t at = 0; at < block->size; ++at) fprintf(file, "%02x", block->code[at]);
    fputc(' ', file);
  }
  fputc('\n', file);
  fclose(file);
}

static void on_syscall(u64 id, unsigned cpu, int64_t call, u64 descriptor) {
  if (call != kClose) return;
  if ((int)descriptor == kStop) write_counts();
  if ((int)descriptor == kStart) {
    for (Block* block = blocks; block; block = block->next) block->count = 0;
  }
}

int qemu_plugin_install(u64 id, const void* info, int argc, char** argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
  qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
  return 0;
}
