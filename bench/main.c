/* Gestalt's times for the workloads of torch_peer.py, in the same rows. */
#include "bench/bench.h"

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
    "  dispatch   one small op, on local and on global tensors\n"
    "  memory     elementwise ops, casts and reductions, against a copy\n"
    "  loader     the Swin recipe on --images, a folder that bench/photos.py writes\n"
    "  boxing     each collective at several sizes, under mpirun\n"
    "\n"
    "  --small    tiny sizes, which only show that a workload runs; the CPU needs this\n"
    "             for all but loader and boxing\n"
    "  --compile  is for torch_peer.py, and changes nothing here";

typedef void (*workload)(void);

static workload workload_named(const char *name) {
  static const struct {
    const char *name;
    workload run;
  } all[] = {{"limits", bench_limits},       {"gpt2", bench_gpt2},     {"resnet", bench_resnet},
             {"attention", bench_attention}, {"norm", bench_norm},     {"linear", bench_linear},
             {"dispatch", bench_dispatch},   {"memory", bench_memory}, {"loader", bench_loader},
             {"boxing", bench_boxing}};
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

static void check_workload(workload run) {
  if (run == bench_loader && !bench.images)
    gt_fail("loader needs --images DIR. Write such a folder with bench/photos.py");
  if (run == bench_boxing && gt_world_size() == 1)
    gt_fail("boxing needs several ranks, as in: mpirun -n 2 bench boxing");
  if (run != bench_loader && run != bench_boxing && bench.device == GT_CPU && !bench.small)
    gt_fail("the workloads are sized for a GPU. Add --small to run them on the CPU");
}

/* Gives false if the user asks for help. */
static bool read_flags(int argc, char **argv) {
  bool has_workload = false;
  bench.device = gt_default_device();
  for (int i = 1; i < argc; i++) {
    if (!strcmp(argv[i], "--help"))
      return false;
    if (!strcmp(argv[i], "--device"))
      bench.device = device_named(argv[++i]);
    else if (!strcmp(argv[i], "--small"))
      bench.small = true;
    else if (!strcmp(argv[i], "--images"))
      bench.images = argv[++i];
    else if (workload_named(argv[i]))
      has_workload = true;
    else if (strcmp(argv[i], "--compile") != 0)
      gt_fail("'%s' is neither a workload nor a flag of bench. See --help", argv[i]);
  }
  if (!has_workload)
    gt_fail("bench needs a workload, such as gpt2. See --help");
  for (int i = 1; i < argc; i++)
    if (workload_named(argv[i]) && argv[i] != bench.images)
      check_workload(workload_named(argv[i]));
  return true;
}

static void run_workloads(int argc, char **argv) {
  report("machine", "'gpu': '%s', 'ranks': %d, 'small': %s",
         bench.device == GT_CUDA ? gt_gpu_name() : "none", gt_world_size(),
         bench.small ? "true" : "false");
  for (int i = 1; i < argc; i++) {
    workload run = workload_named(argv[i]);
    if (!run || argv[i] == bench.images)
      continue;
    gt_scope scope = gt_scope_begin();
    run();
    gt_scope_end(scope);
    gt_memory_trim(bench.device);
  }
}

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  if (read_flags(argc, argv))
    run_workloads(argc, argv);
  else
    gt_report("%s", HELP);
  gt_finalize();
  return 0;
}
