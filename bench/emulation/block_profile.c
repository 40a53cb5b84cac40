/* A QEMU plugin that profiles a single-threaded Arm program by basic block.
 *
 * Each time the program calls sched_get_priority_min(), which nothing does in earnest, the plugin appends one line to
 * the file named by its `to=` argument. The line lists the blocks that have run since the last such call, each as
 * ADDRESS:RUNS:WORD,WORD,... in hexadecimal. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What we use of version 1 of QEMU's plugin interface, whose header Debian 12 does not package. */
typedef uint64_t plugin_id;
struct translation;
struct instruction;
uint64_t qemu_plugin_tb_vaddr(const struct translation*);
size_t qemu_plugin_tb_n_insns(const struct translation*);
struct instruction* qemu_plugin_tb_get_insn(const struct translation*, size_t index);
const void* qemu_plugin_insn_data(const struct instruction*);
void qemu_plugin_register_vcpu_tb_exec_inline(struct translation*, int operation, void* target, uint64_t operand);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct translation*));
void qemu_plugin_register_vcpu_syscall_ret_cb(plugin_id,
                                              void (*)(plugin_id, unsigned cpu, int64_t call, int64_t result));
int qemu_plugin_version = 1;

enum { kInlineAdd = 0, kSchedGetPriorityMin = 126 };

typedef struct Block {
  struct Block* older;
  uint64_t address, runs;
  size_t length;
  uint32_t words[];
} Block;

static Block* newest;
static FILE* profile;

static void remember(plugin_id id, struct translation* translation) {
  (void)id;
  const size_t length = qemu_plugin_tb_n_insns(translation);
  Block* block = malloc(sizeof(Block) + length * sizeof(uint32_t));
  if (block == NULL) abort();
  *block = (Block){.older = newest, .address = qemu_plugin_tb_vaddr(translation), .length = length};
  for (size_t index = 0; index < length; ++index) {
    memcpy(&block->words[index], qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translation, index)), sizeof(uint32_t));
  }
  qemu_plugin_register_vcpu_tb_exec_inline(translation, kInlineAdd, &block->runs, 1);
  newest = block;
}

static void report(plugin_id id, unsigned cpu, int64_t call, int64_t result) {
  (void)id, (void)cpu, (void)result;
  if (call != kSchedGetPriorityMin) return;
  for (Block* block = newest; block != NULL; block = block->older) {
    if (block->runs == 0) continue;
    fprintf(profile, " %" PRIx64 ":%" PRIx64, block->address, block->runs);
    for (size_t index = 0; index < block->length; ++index) {
      fprintf(profile, "%c%08" PRIx32, index == 0 ? ':' : ',', block->words[index]);
    }
    block->runs = 0;
  }
  fputc('\n', profile);
  fflush(profile);
}

int qemu_plugin_install(plugin_id id, const void* about_qemu, int argc, char** argv) {
  (void)about_qemu;
  const char* value = argc == 1 ? strchr(argv[0], '=') : NULL;
  profile = value == NULL ? NULL : fopen(value + 1, "w");
  if (profile == NULL) return EXIT_FAILURE;
  qemu_plugin_register_vcpu_tb_trans_cb(id, remember);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, report);
  return EXIT_SUCCESS;
}
