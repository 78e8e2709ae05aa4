/* Random values and dropout. Each run of the shard is made from the groups of the whole tensor that
 * it overlaps. Both are bound by Philox's multiplications. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/vector.h"
#include "kernels/cpu/common/walk.h"
#include "kernels/kernels.h"
#include "kernels/random_math.h"

/* A run may start anywhere in its first group. */
enum { LONGEST_RUN = CHUNK - RANDOM_LANES, ELEMENT_COST = 16 };

typedef struct random_plan {
  const void *args;
  array indices;
  int64_t first_index;
} random_plan;

/* The groups that hold a run, and the lane at which it starts in the first. */
typedef struct group_range {
  uint64_t first;
  int64_t count, lane;
} group_range;

static bool next_run(walk *w, const random_plan *plan, group_range *groups) {
  if (!walk_next(w, last_stride(&plan->indices) == 1 ? LONGEST_RUN : 1))
    return false;
  int64_t index = plan->first_index + w->offset[0];
  groups->first = (uint64_t)index / RANDOM_LANES;
  groups->lane = index % RANDOM_LANES;
  groups->count = ceil_div(groups->lane + w->count, RANDOM_LANES);
  return true;
}

static void run_shard(cpu_task task, const void *args, const shard_position *position,
                      const array *out) {
  random_plan plan = {.args = args};
  plan.indices = shard_indices(position, &out->shape, &plan.first_index);
  cpu_parallel(task, &plan, array_count(out), ELEMENT_COST, 0);
}

static void random_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const random_plan *plan = context;
  const random_args *args = plan->args;
  random_key key = random_key_resolve(args->key);
  gt_dtype dtype = args->out->dtype;
  gt_dtype compute = args->distribution == RANDOM_INTEGER ? GT_I64 : dtype_compute(dtype);
  union {
    float f32[CHUNK];
    double f64[CHUNK];
    int64_t i64[CHUNK];
  } values;
  group_range groups;
  for (walk w = walk_over(&plan->indices, 1, begin, end); next_run(&w, plan, &groups);) {
    for (int64_t i = 0; i < groups.count; i++) {
      uint64_t group = groups.first + (uint64_t)i;
      if (compute == GT_I64)
        random_group_i64(key, group, args->low, args->high, &values.i64[i * RANDOM_LANES]);
      else if (compute == GT_F64)
        random_group_f64(key, group, args->distribution, &values.f64[i * RANDOM_LANES]);
      else
        random_group_f32(key, group, args->distribution, dtype, &values.f32[i * RANDOM_LANES]);
    }
    span run = span_part((span){&values, compute, 1, CHUNK}, groups.lane, w.count);
    span_write(span_at(args->out, w.first, 1, w.count), compute, run.data);
  }
}

void cpu_random(const random_args *args) {
  run_shard(random_range, args, &args->position, args->out);
}

MULTIVERSIONED static void decide(float *restrict kept, random_key key, uint64_t first_group,
                                  int64_t groups, uint32_t threshold) {
  for (int64_t i = 0; i < groups; i++) {
    random_bits bits = philox(key, first_group + (uint64_t)i);
    for (int lane = 0; lane < RANDOM_LANES; lane++)
      kept[i * RANDOM_LANES + lane] = dropout_keeps(bits.word[lane], threshold) ? 1 : 0;
  }
}

static void dropout_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  static const chunk ZEROS;
  const random_plan *plan = context;
  const dropout_args *args = plan->args;
  const vector_math *math = vector_math_for(args->in->dtype);
  random_key key = random_key_resolve(args->key);
  float kept[CHUNK];
  chunk mask;
  chunk values;
  group_range groups;
  for (walk w = walk_over(&plan->indices, 1, begin, end); next_run(&w, plan, &groups);) {
    decide(kept, key, groups.first, groups.count, dropout_threshold(args->probability));
    const void *keeps =
        span_read((span){kept + groups.lane, GT_F32, 1, w.count}, math->dtype, &mask);
    const void *x = span_read(span_at(args->in, w.first, 1, w.count), math->dtype, &values);
    span out = span_at(args->out, w.first, 1, w.count);
    void *result = span_target(out, math->dtype, &values);
    math->affine(&values, x, 0, dropout_scale(args->probability), -0.0, w.count);
    math->map(MAP_WHERE, result, keeps, &values, &ZEROS, w.count);
    span_write(out, math->dtype, result);
  }
}

void cpu_dropout(const dropout_args *args) {
  run_shard(dropout_range, args, &args->position, args->out);
}
