/* Jobs whose ranks do not make the same calls. None may get as far as printing "wrong". */
#include "tests/faults/jobs.h"

#include <limits.h>
#include <mpi.h>
#include <stdio.h>

static void show(gt_tensor t) {
  printf("wrong %g\n", gt_item(gt_sum(t, GT_ALL_DIMS, false)));
  fflush(stdout);
}

static gt_tensor one_to_four(gt_sbp sbp) {
  return gt_from_host((float[]){1, 2, 3, 4}, GT_SHAPE(4), GT_F32, everywhere(sbp));
}

static gt_placement ranks(int first, int second) {
  return gt_placement_create(test_device, GT_SHAPE(2), (int[]){first, second});
}

static gt_placement only(int rank) {
  return gt_placement_create(test_device, GT_SHAPE(1), &rank);
}

static void reads_alone(void) {
  gt_tensor x = one_to_four(GT_S(0));
  if (!at_fault)
    show(x);
}

static void reads_another_first(void) {
  gt_tensor x = one_to_four(GT_S(0));
  if (!at_fault)
    show(x);
  show(gt_mul(x, gt_scalar(1000)));
}

static void returns_early(void) {
  connect_ranks();
  if (!at_fault)
    show(reduce(4, GT_F32));
}

static void other_collective(void) {
  gt_tensor x = gt_ones(GT_SHAPE(4), GT_F32, everywhere(at_fault ? GT_S(0) : GT_P));
  show(gt_to_global(x, everywhere(GT_B)));
}

/* MPI would truncate this, or write past the smaller buffer. */
static void other_size(void) {
  connect_ranks();
  show(reduce(at_fault ? 500000 : 4, GT_F32));
}

static void other_slice(void) {
  gt_tensor row = gt_slice(one_to_four(GT_B), 0, at_fault, at_fault + 2, 1);
  show(gt_to_global(gt_to_global(row, everywhere(GT_S(0))), everywhere(GT_B)));
}

static void other_write(void) {
  gt_tensor x = one_to_four(GT_S(0));
  if (at_fault)
    gt_write(x, (int64_t[]){3}, gt_zeros(GT_SHAPE(1), GT_F32, everywhere(GT_B)));
  show(x);
}

static void draws_once_more(void) {
  if (at_fault)
    gt_rand(GT_SHAPE(1), GT_F32, everywhere(GT_B));
  show(gt_dropout(one_to_four(GT_S(0)), 0.5));
}

static void other_data(void) {
  gt_from_host(&(float){(float)gt_rank() + 1}, GT_SHAPE(1), GT_F32, everywhere(GT_B));
}

/* Only the last two of four ranks differ, after a tensor that rank 3 makes alone. */
static void other_data_on_a_mesh(void) {
  gt_placement mesh = gt_placement_create(test_device, GT_SHAPE(2, 2), (int[]){0, 1, 2, 3});
  float data[] = {1, 2, 3, gt_rank() == 3 ? 5 : 4};
  if (gt_rank() == 3)
    gt_from_host(data, GT_SHAPE(2), GT_F32, GT_ON(mesh, GT_S(0), GT_B));
  gt_from_host(data, GT_SHAPE(2, 2), GT_F32, GT_ON(mesh, GT_S(1), GT_B));
  gt_barrier();
  printf("wrong\n");
}

typedef struct learner {
  gt_model *model;
  gt_tensor weights[3], x;
  gt_optimizer *optimizer;
} learner;

static learner learner_create(gt_sharding level) {
  learner l = {.model = gt_model_create(gt_placement_all(test_device))};
  for (int i = 0; i < COUNT_OF(l.weights); i++)
    l.weights[i] = gt_model_parameter(l.model, GT_SHAPE(4, 4), (gt_initializer){0, 1}, "w%d", i);
  gt_model_shard(l.model, "*", 0, level);
  gt_model_initialize(l.model);
  l.optimizer = gt_adamw(l.weights, COUNT_OF(l.weights), NULL);
  l.x = gt_ones(GT_SHAPE(2, 4), GT_F32, everywhere(GT_S(0)));
  return l;
}

static gt_tensor loss_of(const learner *l, int second) {
  gt_tensor hidden = gt_matmul(gt_matmul(l->x, l->weights[0]), l->weights[second]);
  return gt_sum(gt_matmul(hidden, l->weights[3 - second]), GT_ALL_DIMS, false);
}

static gt_tensor train(void *context) {
  learner *l = context;
  gt_tensor loss = loss_of(l, 1);
  gt_backward(loss);
  gt_optimizer_step(l->optimizer);
  return loss;
}

static void save_alone_to(const char *name) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", scratch, name);
  learner l = learner_create(GT_SHARD_NOTHING);
  if (!at_fault)
    gt_model_save(l.model, path, NULL);
  show(train(&l));
}

static void saves_a_file_alone(void) {
  save_alone_to("saved.safetensors");
}

static void saves_a_set_alone(void) {
  save_alone_to("saved");
}

/* Nothing is sent before the save, whose writer holds all of the tensor itself. */
static void saves_another_tensor(void) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/saved.safetensors", scratch);
  gt_tensor x = one_to_four(GT_B);
  gt_save(path, &(gt_named_tensor){"x", at_fault ? gt_neg(x) : x}, 1, NULL);
}

static void skips_an_update(void) {
  learner l = learner_create(GT_SHARD_NOTHING);
  gt_backward(loss_of(&l, 1));
  if (!at_fault)
    gt_optimizer_step(l.optimizer);
  show(loss_of(&l, 1));
}

static void freezes_a_parameter(void) {
  learner l = learner_create(GT_SHARD_NOTHING);
  gt_set_requires_grad(l.weights[0], !at_fault);
  show(train(&l));
}

/* The weights have one shape, and their gathers have been predicted. */
static void gathers_another_weight(void) {
  learner l = learner_create(GT_SHARD_PARAMETERS);
  train(&l);
  train(&l);
  show(loss_of(&l, 1 + at_fault));
}

static gt_graph *ready_to_replay(learner *l) {
  gt_graph *graph = gt_graph_create(train, l);
  for (int run = 0; run < 3; run++)
    gt_item(gt_graph_run(graph));
  return graph;
}

static void replays_alone(void) {
  learner l = learner_create(GT_SHARD_NOTHING);
  gt_graph *graph = ready_to_replay(&l);
  if (!at_fault)
    show(gt_graph_run(graph));
}

static void replays_on_other_input(void) {
  learner l = learner_create(GT_SHARD_PARAMETERS);
  gt_graph *graph = ready_to_replay(&l);
  if (at_fault)
    gt_write(l.x, NULL, gt_neg(l.x));
  show(gt_graph_run(graph));
}

static void reads_another_replay(void) {
  learner l = learner_create(GT_SHARD_NOTHING);
  gt_graph *graph = ready_to_replay(&l);
  gt_tensor losses[2];
  for (int run = 0; run < 2; run++)
    losses[run] = gt_graph_run(graph);
  show(losses[at_fault]);
}

static gt_tensor stage_of(int stage, int micro_batch, gt_tensor input, void *weights) {
  (void)micro_batch;
  gt_tensor weight = ((gt_tensor *)weights)[stage];
  return gt_sum(stage ? gt_mul(input, weight) : weight, GT_ALL_DIMS, true);
}

/* Rank 0 waits for rank 3 alone. That is in a call of all ranks, and has nothing to tell it. */
static void reads_the_last_stage_alone(void) {
  gt_placement stages[] = {only(0), only(2), only(1), only(3)};
  gt_tensor weights[COUNT_OF(stages)];
  for (int stage = 0; stage < COUNT_OF(stages); stage++)
    weights[stage] = gt_parameter(gt_ones(GT_SHAPE(2), GT_F32, GT_ON(stages[stage], GT_B)));
  gt_tensor loss = gt_pipeline_step(GT_OPTIONS(gt_pipeline_options, .forward = stage_of,
                                               .context = weights, .stages = COUNT_OF(stages),
                                               .micro_batches = 2, .placements = stages));
  if (gt_rank() == 0)
    show(gt_to_global(loss, GT_ON(only(0), GT_B)));
}

/* Each rank first takes part in a sum with the next, which is not yet ready for it. */
static void waits_in_a_circle(void) {
  for (int turn = 0; turn < 2; turn++) {
    const int first = (gt_rank() + 2 * turn) % 3;
    gt_relu(gt_ones(GT_SHAPE(4), GT_F32, GT_ON(ranks(first, (first + 1) % 3), GT_P)));
  }
  printf("wrong\n");
}

/* The job is the launcher's ranks 1 and 2, in reverse. */
static void start_on_a_communicator(void) {
  int rank = 0;
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank > 0, -rank, &own);
  gt_init_with(
      GT_OPTIONS(gt_init_options, .use_communicator = true, .communicator = MPI_Comm_c2f(own)));
  MPI_Comm_free(&own);
  at_fault = gt_rank() == 1;
}

static void leaves_its_communicator(void) {
  start_on_a_communicator();
  if (gt_world_size() > 1 && !at_fault)
    show(reduce(4, GT_F32));
  MPI_Finalize();
}

const job DISAGREEMENTS[] = {JOB(reads_alone),
                             JOB(reads_another_first),
                             JOB(returns_early),
                             JOB(other_collective),
                             JOB(other_size),
                             JOB(other_slice),
                             JOB(other_write),
                             JOB(draws_once_more),
                             JOB(other_data),
                             JOB(other_data_on_a_mesh),
                             JOB(saves_a_file_alone),
                             JOB(saves_a_set_alone),
                             JOB(saves_another_tensor),
                             JOB(skips_an_update),
                             JOB(freezes_a_parameter),
                             JOB(gathers_another_weight),
                             JOB(replays_alone),
                             JOB(replays_on_other_input),
                             JOB(reads_another_replay),
                             JOB(reads_the_last_stage_alone),
                             JOB(waits_in_a_circle),
                             {"leaves_its_communicator", leaves_its_communicator, true},
                             {0}};
