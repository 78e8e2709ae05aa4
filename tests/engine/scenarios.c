/* Whole jobs, for test_startup.py to watch from outside: scenarios DEVICE NAME. */
#include <gestalt.h>

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static gt_device device;

static gt_tensor partial_ones(void) {
  return gt_to_global(gt_ones(GT_SHAPE(4), GT_F32, GT_LOCAL(device)),
                      GT_ON(gt_placement_all(device), GT_P));
}

static void report_job(void) {
  int initialized = 0;
  MPI_Initialized(&initialized);
  double ranks = gt_item(gt_max(gt_relu(partial_ones()), GT_ALL_DIMS, false));
  gt_report("ranks %d, sum %g, mpi %d", gt_world_size(), ranks, initialized);
}

static void plain(void) {
  gt_init(NULL, NULL);
  report_job();
  gt_finalize();
}

/* Rank 0 is a job of its own, and the others are a second. */
static void own_communicator(void) {
  int rank = 0;
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank > 0, -rank, &part);
  gt_init_with(GT_OPTIONS(gt_init_options, .use_communicator = true,
                          .communicator = MPI_Comm_c2f(part), .use_gpu = device == GT_CUDA));
  report_job();
  gt_report("led by %d", rank);
  gt_finalize();
  MPI_Barrier(part);
  MPI_Comm_free(&part);
  MPI_Finalize();
}

static void signal_handlers(void) {
  struct sigaction before[NSIG] = {0};
  for (int number = 1; number < NSIG; number++)
    sigaction(number, NULL, &before[number]);
  gt_init(NULL, NULL);
  report_job();
  for (int number = 1; number < NSIG; number++) {
    struct sigaction now = {0};
    sigaction(number, NULL, &now);
    if (now.sa_handler != before[number].sa_handler && now.sa_handler != SIG_IGN)
      printf("a handler for signal %d\n", number);
  }
  gt_finalize();
}

static void report_error(void) {
  puts(gt_error() ? gt_error() : "no error");
  gt_clear_error();
}

static void out_of_order(void) {
  gt_set_error_mode(GT_ERRORS_RETURN);
  gt_placement_all(device);
  report_error();
  gt_init_with(GT_OPTIONS(gt_init_options, .use_communicator = true));
  report_error();
  gt_init_with(GT_OPTIONS(gt_init_options, .use_gpu = true, .gpu = 99));
  report_error();
  gt_init(NULL, NULL);
  gt_model *model = gt_model_create(gt_placement_all(device));
  gt_tensor w = gt_model_parameter(model, GT_SHAPE(2), (gt_initializer){0}, "w");
  gt_model_initialize(model);
  gt_scaler *scaler = gt_scaler_create(device, NULL);
  gt_optimizer *adamw = gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .scaler = scaler));
  report_error();
  gt_init(NULL, NULL);
  report_error();
  gt_finalize();
  printf("%zu bytes in use\n", gt_memory_in_use(device));
  gt_neg(w);
  report_error();
  gt_optimizer_destroy(adamw);
  gt_scaler_destroy(scaler);
  gt_model_destroy(model);
  report_error();
}

static void shared_error(void) {
  gt_init(NULL, NULL);
  gt_layout rows = GT_ON(gt_placement_all(device), GT_S(0));
  gt_matmul(gt_ones(GT_SHAPE(4, 5), GT_F32, rows), gt_ones(GT_SHAPE(3, 2), GT_F32, rows));
  puts("carried on");
}

/* Only the last rank holds the bad index. */
static void lone_error(void) {
  gt_init(NULL, NULL);
  gt_set_error_mode(GT_ERRORS_RETURN);
  gt_placement all = gt_placement_all(device);
  gt_tensor table = gt_ones(GT_SHAPE(gt_world_size() - 1, 2), GT_F32, GT_ON(all, GT_B));
  gt_tensor ids = gt_arange(0, gt_world_size(), 1, GT_I64, GT_ON(all, GT_S(0)));
  gt_print(gt_embedding(table, ids));
  puts("carried on");
}

static gt_tensor reduce_step(void *x) {
  return gt_relu(*(gt_tensor *)x);
}

static void graph_left_at_exit(void) {
  gt_init(NULL, NULL);
  gt_tensor x = partial_ones();
  gt_graph *graph = gt_graph_create(reduce_step, &x);
  for (int run = 0; run < 3; run++)
    gt_report("%g", gt_item(gt_max(gt_graph_run(graph), GT_ALL_DIMS, false)));
  gt_graph_run(graph);
  gt_finalize();
}

static void do_nothing(const gt_kernel_call *call) {
  (void)call;
}

static void awkward_name(void) {
  gt_init(NULL, NULL);
  report_job();
  gt_tensor t = partial_ones();
  const char *name = "a \"b\"\\\n\x01 %s%n \xc3\xa9\xf0\x9f\x99\x82 \xff\xed\xa0\x80 \xe2\x82";
  gt_op_apply(gt_op_define(GT_OPTIONS(gt_op_options, .name = name, .factors = "i->i",
                                      .cpu = do_nothing, .cuda = do_nothing)),
              &t, NULL, &t);
  gt_finalize();
}

int main(int argc, char **argv) {
#define SCENARIO(function)                                                                         \
  { #function, function }
  const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {SCENARIO(plain),        SCENARIO(own_communicator),  SCENARIO(signal_handlers),
                   SCENARIO(out_of_order), SCENARIO(shared_error),      SCENARIO(lone_error),
                   SCENARIO(awkward_name), SCENARIO(graph_left_at_exit)};
  if (argc != 3)
    return EXIT_FAILURE;
  device = strcmp(argv[1], "cuda") == 0 ? GT_CUDA : GT_CPU;
  for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(scenarios[i].name, argv[2]) == 0) {
      scenarios[i].run();
      return EXIT_SUCCESS;
    }
  }
  return strcmp(argv[2], "has_device") == 0 && (device == GT_CPU || gt_gpu_name()) ? EXIT_SUCCESS
                                                                                   : EXIT_FAILURE;
}
