#include "kernels/cuda/fused/library.h"

#include "kernels/cuda/fused/compiler.h"
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "runtime/thread.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_KERNELS = 8192, MOST_THREADS = 6 };

typedef enum stage { WANTED, COMPILING, COMPILED, FINISHED } stage;

typedef struct kernel {
  fused_form form; /* first, since it is the key */
  _Atomic stage stage;
  bool has_thread;
  uv_thread_t thread;
  char *source, *log;
  machine_code code;
  CUfunction function;
} kernel;

static void *tree;
static atomic_int compiling;

static int compare_forms(const void *a, const void *b) {
  const size_t bytes = form_bytes(a);
  return bytes == form_bytes(b) ? memcmp(a, b, bytes) : bytes < form_bytes(b) ? -1 : 1;
}

static void compile(void *argument) {
  kernel *k = argument;
  k->code = compiler_compile(k->source, gpu.architecture, &k->log);
  k->stage = COMPILED;
  compiling--;
}

void library_wait(void) {
  while (compiling > 0 && !process_is_forked)
    uv_sleep(1);
}

static void join(kernel *k) {
  if (k->has_thread && !process_is_forked)
    uv_thread_join(&k->thread);
  k->has_thread = false;
}

static void drop_texts(kernel *k) {
  free(k->source);
  free(k->log);
  free(k->code.bytes);
  k->source = k->log = k->code.bytes = NULL;
}

static void destroy(void *argument) {
  join(argument);
  drop_texts(argument);
  free(argument);
}

static void forget_all(void) {
  tdestroy(tree, destroy);
  tree = NULL;
}

static void load(kernel *k) {
  static __typeof__(&cuModuleLoadData) load_module;
  static __typeof__(&cuModuleGetFunction) get_function;
  static bool warned;
  CUmodule module = NULL;
  join(k);
  if (!k->code.bytes || !cuda_find_in_driver("cuModuleLoadData", &load_module) ||
      !cuda_find_in_driver("cuModuleGetFunction", &get_function) ||
      load_module(&module, k->code.bytes) != CUDA_SUCCESS ||
      get_function(&k->function, module, "fused") != CUDA_SUCCESS)
    warn_once(&warned, "a fused kernel could not be built, so its ops run one by one: %s",
              k->log ? k->log : "the driver did not load it");
  fused_kernels.loaded += k->function != NULL;
  fused_kernels.failed += k->function == NULL;
  drop_texts(k);
  k->stage = FINISHED;
}

static kernel *add(const fused_form *form) {
  kernel *k = checked_calloc(1, sizeof *k);
  memcpy(&k->form, form, form_bytes(form));
  k->source = form_source(form);
  k->code = compiler_recall(k->source, gpu.architecture);
  k->stage = k->code.bytes ? COMPILED : WANTED;
  if (fused_kernels.forms++ == 0)
    at_shutdown(forget_all);
  if (!tsearch(k, &tree, compare_forms))
    fatal("out of memory for the table of kernels");
  return k;
}

/* A kernel that finds every thread busy is started when it is next asked for. */
static void advance(kernel *k, bool waits) {
  if (k->stage == WANTED && (waits || compiling < MOST_THREADS)) {
    k->stage = COMPILING;
    compiling++;
    fused_kernels.compiled++;
    k->has_thread = thread_start(&k->thread, compile, k) == 0;
    if (!k->has_thread)
      compile(k);
  }
  if (k->stage == COMPILED || (k->stage == COMPILING && waits))
    load(k);
}

/* Another version's exp or sin could differ in a bit from those of the kernels that stand in. */
static bool can_compile(void) {
  static bool warned;
  const compiler_state state = compiler_start();
  if (state == COMPILER_MISSING)
    warn_once(&warned, "CUDA's NVRTC library was not found, so elementwise ops are not fused. "
                       "That costs only speed");
  return state == COMPILER_SAME_VERSION ||
         (state == COMPILER_OTHER_VERSION && !settings.deterministic);
}

CUfunction library_find(const fused_form *form) {
  kernel *const *found = tfind(form, &tree, compare_forms);
  if (!can_compile() || (!found && fused_kernels.forms == MOST_KERNELS))
    return NULL;
  kernel *k = found ? *found : add(form);
  advance(k, settings.capturing || fused_kernels.wait);
  return k->function;
}
