#include "kernels/cuda/fused/compiler.h"

#include "kernels/cuda/fused/disk_cache.h"
#include "runtime/error.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* tile.cuh, preprocessed. cmake/fused.cmake defines the path. */
__asm__(".pushsection .rodata\n"
        "fused_prelude: .incbin \"" FUSED_PRELUDE_PATH "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char fused_prelude[] __attribute__((visibility("hidden")));

#define EACH_FUNCTION(X)                                                                           \
  X(Version)                                                                                       \
  X(CreateProgram)                                                                                 \
  X(CompileProgram)                                                                                \
  X(GetCUBINSize) X(GetCUBIN) X(GetProgramLogSize) X(GetProgramLog) X(DestroyProgram)
#define DECLARE(name) __typeof__(&nvrtc##name) name; // NOLINT(bugprone-macro-parentheses)

static struct {
  EACH_FUNCTION(DECLARE)
  int major, minor;
} nvrtc;

static compiler_state load(void) {
  char name[32];
  snprintf(name, sizeof name, "libnvrtc.so.%d", CUDART_VERSION / 1000);
  disk_cache_start();
  void *library = dlopen(name, RTLD_NOW);
  bool found = library != NULL;
#define FIND(name) found = found && (*(void **)&nvrtc.name = dlsym(library, "nvrtc" #name));
  EACH_FUNCTION(FIND)
  if (!found || nvrtc.Version(&nvrtc.major, &nvrtc.minor) != NVRTC_SUCCESS)
    return COMPILER_MISSING;
  return nvrtc.major * 1000 + nvrtc.minor * 10 == CUDART_VERSION ? COMPILER_SAME_VERSION
                                                                 : COMPILER_OTHER_VERSION;
}

compiler_state compiler_start(void) {
  static bool is_loaded;
  static compiler_state state;
  state = is_loaded ? state : load();
  is_loaded = true;
  return state;
}

/* Its first line names what else the code depends on, so the text alone is the cache's key. */
static char *whole_text(const char *source, int architecture) {
  char *text = NULL;
  if (asprintf(&text, "// NVRTC %d.%d, sm_%d\n%s%s", nvrtc.major, nvrtc.minor, architecture,
               fused_prelude, source) < 0)
    fatal_on_other_thread("out of memory for a kernel's source");
  return text;
}

machine_code compiler_recall(const char *source, int architecture) {
  char *text = whole_text(source, architecture);
  const machine_code code = disk_cache_read(text);
  free(text);
  return code;
}

machine_code compiler_compile(const char *source, int architecture, char **log) {
  char target[32];
  snprintf(target, sizeof target, "-arch=sm_%d", architecture);
  const char *const options[] = {target, "-std=c++17", "-fmad=false", "-default-device", "-w"};
  char *text = whole_text(source, architecture);
  machine_code code = {0};
  nvrtcProgram program = NULL;
  nvrtc.CreateProgram(&program, text, "fused.cu", 0, NULL, NULL);
  if (nvrtc.CompileProgram(program, sizeof options / sizeof *options, options) == NVRTC_SUCCESS &&
      nvrtc.GetCUBINSize(program, &code.size) == NVRTC_SUCCESS) {
    code.bytes = checked_calloc(code.size, 1);
    nvrtc.GetCUBIN(program, code.bytes);
    disk_cache_write(text, code);
  } else {
    size_t size = 1;
    nvrtc.GetProgramLogSize(program, &size);
    *log = checked_calloc(size, 1);
    nvrtc.GetProgramLog(program, *log);
  }
  nvrtc.DestroyProgram(&program);
  free(text);
  return code;
}
