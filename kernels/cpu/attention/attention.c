/* Attention on the CPU: divides a call into tasks that share no output, so the result does not
 * depend on the number of threads. The arithmetic is in attention_passes.h. */
#include "kernels/cpu/attention/task.h"
#include "kernels/elementary.h"
#include "kernels/kernels.h"
#include "runtime/allocator.h"
#include "runtime/device.h"

#include <math.h>
#include <omp.h>

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=fast")
#endif
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif
#define INLINE static inline __attribute__((always_inline))

/* Fewer scores take no longer than waking a thread. */
enum { TASKS_PER_THREAD = 4, LEAST_SCORES_TO_SHARE = 1 << 11 };

INLINE float log_f32(float x) {
  return logf(x);
}

INLINE double log_f64(double x) {
  return log(x);
}

#define real float
#define TYPED(name) name##_f32
#include "kernels/cpu/attention/passes.h"
#undef real
#undef TYPED

#define real double
#define TYPED(name) name##_f64
#include "kernels/cpu/attention/passes.h"
#undef real
#undef TYPED

/* Gives false, having recorded the fault, if any sequence is bad. */
static bool job_begin(attention_job *job, const attention_args *args) {
  *job = (attention_job){.args = args,
                         .table = sequence_table_of(args),
                         .dropout = dropout_rule_of(args),
                         .key_width = round_up(args->key.shape.dims[ATTENTION_CHANNEL]),
                         .value_width = round_up(args->value.shape.dims[ATTENTION_CHANNEL])};
  job->dropout.key = random_key_resolve(job->dropout.key);
  fault *record = fault_record(GT_CPU);
  for (int64_t row = 0; row < args->query.shape.dims[ATTENTION_ROW]; row++)
    for (int64_t index = 0; index < sequences_with_padding(&job->table); index++)
      job->longest_key = max64(job->longest_key, sequence_at(&job->table, row, index, record).keys);
  return record->kind == FAULT_NONE;
}

static attention_task task_at(const attention_job *job, int64_t row, int64_t index) {
  return (attention_task){.job = job,
                          .row = row,
                          .index = index,
                          .sequence = sequence_at(&job->table, row, index, NULL)};
}

/* Runs every task, each thread having buffers of its own. */
static void run_tasks(const attention_job *job, int64_t tasks,
                      void (*run)(const attention_job *, int64_t task, int64_t tasks, void *)) {
  if (tasks == 0)
    return;
  int64_t scores = shape_span(&job->args->query.shape, 0, ATTENTION_CHANNEL) * job->longest_key;
  int threads = scores < LEAST_SCORES_TO_SHARE ? 1 : (int)min64(settings.cpu_threads, tasks);
  size_t bytes = job->args->query.dtype == GT_F64 ? buffer_bytes_f64(job) : buffer_bytes_f32(job);
  storage *buffers = storage_create(GT_CPU, bytes * (size_t)threads);
  if (!buffers)
    return;
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (threads > 1)
  for (int64_t task = 0; task < tasks; task++)
    run(job, task, tasks, (char *)buffers->data + bytes * (size_t)omp_get_thread_num());
  storage_release(buffers);
}

static int64_t sequence_heads(const attention_job *job) {
  const int64_t *dims = job->args->query.shape.dims;
  return dims[ATTENTION_ROW] * sequences_with_padding(&job->table) * dims[ATTENTION_HEAD];
}

/* Where sequences and heads are few, several tasks take turns at the query tiles of each. */
static void forward_task(const attention_job *job, int64_t number, int64_t tasks, void *buffers) {
  int64_t parts = tasks / sequence_heads(job);
  int64_t heads = job->args->query.shape.dims[ATTENTION_HEAD];
  int64_t sequences = sequences_with_padding(&job->table);
  int64_t place = number / parts / heads;
  attention_task task = task_at(job, place / sequences, place % sequences);
  task.head = number / parts % heads;
  task.key_head = task.head / group_size(job->args);
  for (int64_t first = number % parts * QUERY_TILE; first < task.sequence.queries;
       first += parts * QUERY_TILE) {
    token_range queries = {first, min64(first + QUERY_TILE, task.sequence.queries)};
    if (job->args->query.dtype == GT_F64)
      forward_tile_f64(&task, queries, buffers);
    else
      forward_tile_f32(&task, queries, buffers);
  }
}

void cpu_attention(const attention_args *args) {
  attention_job job;
  if (!job_begin(&job, args) || sequence_heads(&job) == 0)
    return;
  int64_t wanted = ceil_div(settings.cpu_threads * TASKS_PER_THREAD, sequence_heads(&job));
  int64_t parts = min64(wanted, ceil_div(job.table.queries, QUERY_TILE));
  run_tasks(&job, sequence_heads(&job) * parts, forward_task);
}

/* Rows, sequences or key heads: one task for each, or one for all where they add to the same
 * elements of the bias's gradient. */
typedef struct task_axis {
  int64_t count;
  bool shared;
} task_axis;

typedef struct task_axes {
  task_axis rows, sequences, heads;
} task_axes;

static task_axes backward_axes(const attention_job *job) {
  const array *dbias = job->backward->dbias;
  bool by_sequence = job->args->bias_by_sequence;
  const int64_t *dims = job->args->key.shape.dims;
  return (task_axes){
      {dims[ATTENTION_ROW], dbias && (by_sequence || !dbias->stride[0])},
      {sequences_with_padding(&job->table), dbias && (!by_sequence || !dbias->stride[0])},
      {dims[ATTENTION_HEAD], dbias && !dbias->stride[1]}};
}

static int64_t axis_tasks(task_axis axis) {
  return axis.shared ? 1 : axis.count;
}

/* Takes this axis's digit off a task's number. */
static token_range axis_take(task_axis axis, int64_t *number) {
  int64_t first = *number % axis_tasks(axis);
  *number /= axis_tasks(axis);
  return (token_range){first, axis.shared ? axis.count : first + 1};
}

static void backward_task(const attention_job *job, int64_t number, int64_t tasks, void *buffers) {
  (void)tasks;
  task_axes axes = backward_axes(job);
  token_range heads = axis_take(axes.heads, &number);
  token_range sequences = axis_take(axes.sequences, &number);
  token_range rows = axis_take(axes.rows, &number);
  for (int64_t row = rows.begin; row < rows.end; row++) {
    for (int64_t index = sequences.begin; index < sequences.end; index++) {
      attention_task task = task_at(job, row, index);
      for (task.key_head = heads.begin; task.key_head < heads.end; task.key_head++) {
        if (job->args->query.dtype == GT_F64)
          backward_key_head_f64(task, buffers);
        else
          backward_key_head_f32(task, buffers);
      }
    }
  }
}

void cpu_attention_backward(const attention_backward_args *args) {
  attention_job job;
  if (!job_begin(&job, &args->forward))
    return;
  job.backward = args;
  task_axes axes = backward_axes(&job);
  run_tasks(&job, axis_tasks(axes.rows) * axis_tasks(axes.sequences) * axis_tasks(axes.heads),
            backward_task);
}
