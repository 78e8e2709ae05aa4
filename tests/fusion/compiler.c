/* The CUDA code of the programs that the CPU runs compiles, and the cache on disk survives damage.
 */
#include "kernels/cuda/fused/compiler.h"
#include "kernels/cuda/fused/disk_cache.h"
#include "kernels/cuda/fused/form.h"
#include "tests/fusion/program.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OLDEST = 80, HOPPER = 90 };

static char folder[] = "/tmp/gestalt-kernels-XXXXXX";
static bool seen[FUSED_MAXIMUM + 1][MOVE_FOR_ROW + 1][DTYPE_COUNT];
static int compiled;

static machine_code compile(const char *source, int architecture) {
  char *log = NULL;
  const machine_code code = compiler_compile(source, architecture, &log);
  check_at(__FILE__, __LINE__, code.bytes, "%s\n%s", source, log);
  free(log);
  return code;
}

/* Compiling is slow, so it takes a program only for a kind of instruction that is new. */
static bool has_something_new(const fused_form *form) {
  bool is_new = false;
  for (int i = 0; i < form->instruction_count; i++) {
    const fused_instruction *what = &form->instructions[i];
    const bool moves = what->kind == FUSED_LOAD || what->kind == FUSED_STORE;
    bool *known = &seen[what->kind][moves ? form->motions[what->slot] : 0][what->dtype];
    is_new |= !*known;
    *known = true;
  }
  return is_new;
}

/* The library calls this in place of its own. */
void cpu_fused(const fused_args *args) {
  fused_form form;
  int threads = 0;
  if (CHECK(form_of(&form, &threads, args)) && has_something_new(&form)) {
    char *source = form_source(&form);
    free(compile(source, compiled++ % 2 ? OLDEST : HOPPER).bytes);
    free(source);
  }
  ((void (*)(const fused_args *))dlsym(RTLD_NEXT, "cpu_fused"))(args);
}

static void use_cache(const char *path) {
  setenv("GESTALT_KERNEL_CACHE", path, true);
  CHECK(compiler_start() != COMPILER_MISSING);
  disk_cache_start();
}

static void generated_code_compiles(void **state) {
  use_cache("");
  for (int seed = 0; seed < 30; seed++)
    free(run_program((uint64_t)seed, seed % 2).items);
  for (int kind = FUSED_LOAD; kind <= FUSED_STORE; kind++)
    CHECK(seen[kind][0][GT_F32]);
  gt_tensor x = gt_ones(GT_SHAPE(1024, 64), GT_BF16, HERE);
  gt_autocast_begin_fp8(GT_CPU, NULL, 0, NULL);
  gt_linear(gt_mul(gt_silu(x), x), gt_ones(GT_SHAPE(16, 64), GT_BF16, HERE), GT_NONE);
  gt_autocast_end();
  CHECK(seen[FUSED_MAXIMUM][0][GT_BF16]);
}

static void every_function_compiles(void **state) {
  char *source = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&source, &size);
  fputs("using share = tile<1, 1, 1, 0>;\n"
        "__global__ void all(share::values<float> *v, share::values<double> *w) {\n",
        out);
#define MAP_FUNCTION(NAME, ...)                                                                    \
  fputs("*v = share::map<MAP_" #NAME ", float, float>(v[0], v[1], v[2]);\n"                        \
        "*w = share::map<MAP_" #NAME ", double, double>(w[0], w[1], w[2]);\n",                     \
        out);
#include "kernels/map_table.def"
  fputs("}\n", out);
  fclose(out);
  free(compile(source, OLDEST).bytes);
  free(source);
}

static bool is_cached(const char *source, int architecture, machine_code expected) {
  const machine_code found = compiler_recall(source, architecture);
  CHECK(!found.bytes ||
        (found.size == expected.size && !memcmp(found.bytes, expected.bytes, found.size)));
  free(found.bytes);
  return found.size > 0;
}

static void a_damaged_or_unusable_cache_is_a_miss(void **state) {
  const char *source = "__global__ void nothing() {}";
  char path[sizeof folder + 16];
  glob_t files;
  CHECK(mkdtemp(folder));
  snprintf(path, sizeof path, "%s/new", folder);
  use_cache(path);
  const machine_code code = compile(source, HOPPER);
  CHECK(is_cached(source, HOPPER, code) && !is_cached(source, OLDEST, code));
  snprintf(path, sizeof path, "%s/new/*", folder);
  CHECK(glob(path, 0, NULL, &files) == 0 && files.gl_pathc == 1);
  FILE *file = fopen(files.gl_pathv[0], "r+b");
  CHECK(file && fputs("damage", file) >= 0 && fclose(file) == 0 &&
        !is_cached(source, HOPPER, code));
  CHECK(truncate(files.gl_pathv[0], 4) == 0 && !is_cached(source, HOPPER, code));
  free(compile(source, HOPPER).bytes);
  CHECK(is_cached(source, HOPPER, code));

  use_cache(files.gl_pathv[0]); /* a file, so not even root can write into it */
  free(compile(source, HOPPER).bytes);
  CHECK(!is_cached(source, HOPPER, code));
  snprintf(path, sizeof path, "%s/new", folder);
  CHECK(unlink(files.gl_pathv[0]) == 0 && rmdir(path) == 0 && rmdir(folder) == 0);
  globfree(&files);
  free(code.bytes);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(generated_code_compiles),
                                     JOB_TEST(every_function_compiles),
                                     JOB_TEST(a_damaged_or_unusable_cache_is_a_miss)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
