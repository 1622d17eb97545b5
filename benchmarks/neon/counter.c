// A qemu plugin. It prints how many instructions a thread executes between close(-1001) and close(-1002).
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

// Debian 12 ships no plugin header, so the few calls that are used are declared here.
typedef uint64_t u64;
struct block;
size_t qemu_plugin_tb_n_insns(const struct block*);
void qemu_plugin_register_vcpu_tb_trans_cb(u64, void (*)(u64, struct block*));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block*, void (*)(unsigned, void*), int, void*);
void qemu_plugin_register_vcpu_syscall_cb(u64,
                                          void (*)(u64, unsigned, int64_t, u64, u64, u64, u64, u64, u64, u64, u64));
int qemu_plugin_version = 1;

enum { kClose = 57, kStart = -1001, kStop = -1002 };
static __thread u64 count;  // A guest thread is a host thread.

static void on_run(unsigned cpu, void* length) { count += (uintptr_t)length; }

static void on_translate(u64 id, struct block* block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, on_run, 0, (void*)qemu_plugin_tb_n_insns(block));
}

static void on_syscall(u64 id, unsigned cpu, int64_t call, u64 fd, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h) {
  if (call == kClose && (int)fd == kStart) count = 0;
  if (call == kClose && (int)fd == kStop) fprintf(stderr, "instructions %" PRIu64 "\n", count);
}

int qemu_plugin_install(u64 id, const void* info, int argc, char** argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
  qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
  return 0;
}
