/* Gestalt's times for the workloads of torch_peer.py, in the same rows. */
#include "bench/bench.h"
#include "examples/common/allocate.h"
#include "examples/common/options.h"

#include <string.h>

static const char HELP[] =
    "usage: bench [--device cpu|cuda] [--small] [--images DIR] WORKLOAD...\n"
    "\n"
    "Times each workload, checks its results against a reference, and prints rows of JSON.\n"
    "\n"
    "  limits     a large copy and a large matrix product\n"
    "  gpt2       a training step of GPT-2 124M, eager and captured\n"
    "  resnet     a training step of ResNet-50, likewise, with a batch for each rank\n"
    "  attention  forward and backward, dense and of variable length\n"
    "  norm       layer norm, forward and backward\n"
    "  linear     the weight and bias gradients of a linear layer\n"
    "  grouped    a grouped matrix product with both gradients, against a dense one\n"
    "  dispatch   one small op, on local and on global tensors\n"
    "  memory     elementwise ops, casts and reductions, against a copy\n"
    "  loader     the Swin recipe on --images, a folder that bench/photos.py writes\n"
    "  boxing     each collective at several sizes, under mpirun\n"
    "  profile    this GPU's kernels, and under mpirun its links, as one JSON object for\n"
    "             GESTALT_CLUSTER and gestalt plan --cluster\n"
    "\n"
    "  --small    tiny sizes, which only show that a workload runs; the CPU needs this\n"
    "             for all but loader and boxing\n"
    "  --compile  is for torch_peer.py, and changes nothing here";

enum { FLAG_DEVICE = FIRST_FLAG, FLAG_SMALL, FLAG_IMAGES, FLAG_COMPILE, FLAG_HELP };

static const struct option OPTIONS[] = {
    {"device", required_argument, NULL, FLAG_DEVICE}, {"small", no_argument, NULL, FLAG_SMALL},
    {"images", required_argument, NULL, FLAG_IMAGES}, {"compile", no_argument, NULL, FLAG_COMPILE},
    {"help", no_argument, NULL, FLAG_HELP},           {NULL},
};

typedef void (*workload)(void);

static workload workload_named(const char *name) {
  static const struct {
    const char *name;
    workload run;
  } all[] = {
      {"limits", bench_limits},       {"gpt2", bench_gpt2},         {"resnet", bench_resnet},
      {"attention", bench_attention}, {"norm", bench_norm},         {"linear", bench_linear},
      {"grouped", bench_grouped},     {"dispatch", bench_dispatch}, {"memory", bench_memory},
      {"loader", bench_loader},       {"boxing", bench_boxing},     {"profile", bench_profile}};
  for (int i = 0; i < COUNT_OF(all); i++)
    if (!strcmp(name, all[i].name))
      return all[i].run;
  return NULL;
}

static gt_device device_named(const char *name) {
  if (name && !strcmp(name, "cpu"))
    return GT_CPU;
  if (!name || strcmp(name, "cuda") != 0)
    gt_fail("--device must be followed by cpu or cuda");
  else if (gt_default_device() != GT_CUDA)
    gt_fail("--device cuda needs a GPU for every rank, and a build with CUDA");
  return GT_CUDA;
}

static void check_workload(workload run, int count) {
  if (run == bench_profile && count > 1)
    gt_fail("profile prints a file of its own, so it goes with no other workload");
  if (run == bench_loader && !bench.images)
    gt_fail("loader needs --images DIR. Write such a folder with bench/photos.py");
  if (run == bench_boxing && gt_world_size() == 1)
    gt_fail("boxing needs several ranks, as in: mpirun -n 2 bench boxing");
  if (run != bench_loader && run != bench_boxing && bench.device == GT_CPU && !bench.small)
    gt_fail("the workloads are sized for a GPU. Add --small to run them on the CPU");
}

/* Lists the workloads in `chosen`, which holds NULLs. Gives false if the user asks for help. */
static bool read_flags(int argc, char **argv, workload *chosen) {
  int count = 0;
  bench.device = gt_default_device();
  for (parsed_flag given; next_flag(argc, argv, OPTIONS, &given);) {
    if (given.code == FLAG_HELP)
      return false;
    if (given.code == FLAG_DEVICE)
      bench.device = device_named(given.value);
    else if (given.code == FLAG_SMALL)
      bench.small = true;
    else if (given.code == FLAG_IMAGES)
      bench.images = given.value;
    else if (workload_named(given.word))
      chosen[count++] = workload_named(given.word);
    else if (given.code != FLAG_COMPILE)
      gt_fail("'%s' is neither a workload nor a flag of bench. See --help", given.word);
  }
  if (!count)
    gt_fail("bench needs a workload, such as gpt2. See --help");
  for (int i = 0; i < count; i++)
    check_workload(chosen[i], count);
  return true;
}

static void run_workloads(const workload *chosen) {
  if (*chosen != bench_profile)
    report("machine", "'gpu': '%s', 'ranks': %d, 'small': %s",
           bench.device == GT_CUDA ? gt_gpu_name() : "none", gt_world_size(),
           bench.small ? "true" : "false");
  for (; *chosen; chosen++) {
    gt_scope scope = gt_scope_begin();
    (*chosen)();
    gt_scope_end(scope);
    gt_memory_trim(bench.device);
  }
}

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  workload *chosen = allocate(argc, sizeof *chosen, "the number of workloads");
  if (read_flags(argc, argv, chosen))
    run_workloads(chosen);
  else
    gt_report("%s", HELP);
  free(chosen);
  gt_finalize();
  return 0;
}
