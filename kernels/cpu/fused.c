/* Interprets a fused program a block of elements at a time. Each instruction runs over the whole
 * block, with the loops of the plain maps, and the values stay in the cache between instructions.
 * A program with sums takes whole rows as its block. The bound is memory. */
#include "kernels/fused.h"

#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "kernels/cpu/common/vector.h"
#include "kernels/kernels.h"
#include "runtime/allocator.h"

/* The rows are shared out in this many groups whatever the threads, so column sums have one order.
 */
enum { BLOCK = 1024, MOST_GROUPS = 64 };

/* Neighbours along the last dimension. */
typedef struct run {
  int64_t index[GT_MAX_DIMS], length;
} run;

typedef struct job {
  const fused_args *args;
  int64_t count, block, row_length, blocks, groups;
  int64_t most_runs;
  size_t value_bytes;
  float *partial_sums[FUSED_MOST_INSTRUCTIONS]; /* [groups, row_length] for each column sum */
} job;

typedef struct block {
  const job *job;
  int64_t count, run_count;
  run *runs;
  char *buffers; /* one for each instruction, and then one for each operand of a map */
  const void *values[FUSED_MOST_INSTRUCTIONS];
} block;

static gt_dtype held_as(const block *b, int instruction) {
  return dtype_compute((gt_dtype)b->job->args->instructions[instruction].dtype);
}

static void *buffer_of(const block *b, int instruction) {
  return b->buffers + (size_t)instruction * b->job->value_bytes;
}

static void *spare_buffer(const block *b, int which) {
  return buffer_of(b, b->job->args->instruction_count + which);
}

static span dense(const void *values, gt_dtype dtype, int64_t first, int64_t count) {
  return (span){(char *)values + first * (int64_t)gt_dtype_size(dtype), dtype, 1, count};
}

static void find_runs(block *b, int64_t first) {
  const gt_shape *space = &b->job->args->space;
  const int64_t last = space->ndim - 1;
  run next = {0};
  for (int64_t d = last, rest = first; d >= 0; rest /= space->dims[d--])
    next.index[d] = rest % space->dims[d];
  b->run_count = 0;
  for (int64_t left = b->count; left > 0; left -= next.length) {
    next.length = min64(left, space->dims[last] - next.index[last]);
    b->runs[b->run_count++] = next;
    next.index[last] = 0;
    for (int64_t d = last - 1; d >= 0 && ++next.index[d] == space->dims[d]; d--)
      next.index[d] = 0;
  }
}

static int64_t value_at(const affine *f, const run *r, int64_t ndim) {
  int64_t value = f->offset;
  for (int64_t d = 0; d < ndim; d++)
    value += f->step[d] * r->index[d];
  return value;
}

/* The part [*begin, *end) of a run in which a test holds. */
static void narrow_to(const fused_args *args, int test, const run *r, int64_t *begin,
                      int64_t *end) {
  *begin = 0;
  *end = r->length;
  for (; test != FUSED_NONE; test = args->tests[test].parent) {
    const fused_test *t = &args->tests[test];
    const int64_t first = value_at(&t->position, r, args->space.ndim);
    const int64_t step = t->position.step[args->space.ndim - 1];
    if (first >= t->length || (first < 0 && step == 0))
      *end = 0;
    else if (step > 0) {
      *begin = max64(*begin, first < 0 ? ceil_div(-first, step) : 0);
      *end = min64(*end, ceil_div(t->length - first, step));
    }
  }
  *begin = min64(*begin, *end);
}

/* Elements [begin, end) of a run, where an access has them. */
static span accessed(const fused_args *args, const fused_instruction *what, const run *r,
                     int64_t begin, int64_t end) {
  const fused_access *access = &args->accesses[what->slot];
  const int64_t step = access->element.step[args->space.ndim - 1];
  const int64_t first = value_at(&access->element, r, args->space.ndim) + begin * step;
  span elements = dense(access->data, (gt_dtype)what->dtype, begin < end ? first : 0, end - begin);
  elements.stride = step;
  return elements;
}

static const void *load(const block *b, int i) {
  const fused_args *args = b->job->args;
  const fused_instruction *what = &args->instructions[i];
  const gt_dtype held = held_as(b, i);
  void *values = buffer_of(b, i);
  if (what->guard != FUSED_NONE)
    memset(values, 0, (size_t)b->count * gt_dtype_size(held));
  int64_t done = 0;
  for (const run *r = b->runs; r < b->runs + b->run_count; done += r++->length) {
    int64_t begin = 0;
    int64_t end = 0;
    narrow_to(args, what->guard, r, &begin, &end);
    const span from = accessed(args, what, r, begin, end);
    const span to = dense(values, held, done + begin, end - begin);
    if (to.count == b->count)
      return span_read(from, held, values);
    span_copy(&to, &from);
  }
  return values;
}

static void store(const block *b, const fused_instruction *what) {
  int64_t done = 0;
  for (const run *r = b->runs; r < b->runs + b->run_count; done += r++->length) {
    span to = accessed(b->job->args, what, r, 0, r->length);
    to.count = to.stride ? to.count : 1;
    const span from = dense(b->values[what->in[0]], held_as(b, what->in[0]), done, to.count);
    span_copy(&to, &from);
  }
}

static const void *choose(const block *b, int i) {
  const fused_instruction *what = &b->job->args->instructions[i];
  const size_t size = gt_dtype_size(held_as(b, i));
  char *values = memcpy(buffer_of(b, i), b->values[what->in[1]], (size_t)b->count * size);
  int64_t done = 0;
  for (const run *r = b->runs; r < b->runs + b->run_count; done += r++->length) {
    int64_t begin = 0;
    int64_t end = 0;
    narrow_to(b->job->args, what->slot, r, &begin, &end);
    const size_t first = (size_t)(done + begin) * size;
    memcpy(values + first, (const char *)b->values[what->in[0]] + first,
           (size_t)(end - begin) * size);
  }
  return values;
}

static const void *input_as(const block *b, const fused_instruction *what, int k) {
  const int from = what->in[k];
  return span_read(dense(b->values[from], held_as(b, from), 0, b->count), (gt_dtype)what->compute,
                   spare_buffer(b, k));
}

/* Takes the instruction's buffer from its `compute` dtype, through its own, to how it is held. */
static const void *rounded(const block *b, int i) {
  const fused_instruction *what = &b->job->args->instructions[i];
  if (what->dtype != what->compute) {
    const span stored = dense(spare_buffer(b, 0), (gt_dtype)what->dtype, 0, b->count);
    span_write(stored, (gt_dtype)what->compute, buffer_of(b, i));
    span_copy(&(span){buffer_of(b, i), held_as(b, i), 1, b->count}, &stored);
  }
  return buffer_of(b, i);
}

static const void *map(const block *b, int i) {
  const fused_instruction *what = &b->job->args->instructions[i];
  const void *in[MAP_MOST_OPERANDS] = {0};
  for (int k = 0; k < MAP_MOST_OPERANDS && what->in[k] != FUSED_NONE; k++)
    in[k] = input_as(b, what, k);
  vector_map apply = vector_map_for((gt_dtype)what->compute);
  apply((map_function)what->function, buffer_of(b, i), in[0], in[1], in[2], b->count);
  return rounded(b, i);
}

static const void *sum_rows(const block *b, int i) {
  const fused_instruction *what = &b->job->args->instructions[i];
  const vector_math *math = vector_math_for((gt_dtype)what->compute);
  const void *terms = input_as(b, what, 0);
  const int64_t length = b->job->row_length;
  for (int64_t first = 0; first < b->count; first += length) {
    const double sum = math->sum(dense(terms, math->dtype, first, length).data, length);
    const map_operand result = {.real = sum / b->job->args->constants[what->slot].real};
    span_fill(dense(buffer_of(b, i), math->dtype, first, length), &result);
  }
  return rounded(b, i);
}

static void sum_columns(const block *b, int i, int64_t group) {
  const float *terms = input_as(b, &b->job->args->instructions[i], 0);
  const int64_t length = b->job->row_length;
  float *sums = b->job->partial_sums[i] + group * length;
  for (int64_t first = 0; first < b->count; first += length)
    vector_map_for(GT_F32)(MAP_ADD, sums, sums, terms + first, NULL, length);
}

/* Magnitudes are in the order of their bits. */
static void raise_maximum(const block *b, const fused_instruction *what) {
  const float *values = b->values[what->in[0]];
  uint32_t *maximum = b->job->args->accesses[what->slot].data;
  uint32_t largest = 0;
  for (int64_t i = 0; i < b->count; i++)
    largest = (uint32_t)max64(largest, float_bits(values[i]) & INT32_MAX);
  uint32_t seen = __atomic_load_n(maximum, __ATOMIC_RELAXED);
  while (seen < largest && !__atomic_compare_exchange_n(maximum, &seen, largest, true,
                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

static void run_block(block *b, int64_t group) {
  const fused_args *args = b->job->args;
  for (int i = 0; i < args->instruction_count; i++) {
    const fused_instruction *what = &args->instructions[i];
    if (what->kind == FUSED_LOAD)
      b->values[i] = load(b, i);
    else if (what->kind == FUSED_MAP)
      b->values[i] = map(b, i);
    else if (what->kind == FUSED_CHOOSE)
      b->values[i] = choose(b, i);
    else if (what->kind == FUSED_ROW_SUM)
      b->values[i] = sum_rows(b, i);
    else if (what->kind == FUSED_COLUMN_SUM)
      sum_columns(b, i, group);
    else if (what->kind == FUSED_STORE)
      store(b, what);
    else if (what->kind == FUSED_MAXIMUM)
      raise_maximum(b, what);
  }
}

static void run_groups(const void *context, int64_t begin, int64_t end, void *scratch) {
  const job *j = context;
  const fused_args *args = j->args;
  block b = {.job = j, .buffers = scratch};
  b.runs = spare_buffer(&b, MAP_MOST_OPERANDS);
  for (int i = 0; i < args->instruction_count; i++) {
    const fused_instruction *what = &args->instructions[i];
    b.values[i] = buffer_of(&b, i);
    if (what->kind == FUSED_CONSTANT)
      span_fill(dense(b.values[i], held_as(&b, i), 0, j->block), &args->constants[what->slot]);
  }
  for (int64_t group = begin; group < end; group++) {
    for (int64_t n = j->blocks * group / j->groups; n < j->blocks * (group + 1) / j->groups; n++) {
      b.count = min64(j->block, j->count - n * j->block);
      find_runs(&b, n * j->block);
      run_block(&b, group);
    }
  }
}

static void finish_column_sum(const job *j, int i) {
  const fused_instruction *what = &j->args->instructions[i];
  const array parts =
      array_dense(j->partial_sums[i], GT_F32, GT_CPU, &GT_SHAPE(j->groups, j->row_length));
  const array out = array_dense(j->args->accesses[what->slot].data, (gt_dtype)what->dtype, GT_CPU,
                                &GT_SHAPE(1, j->row_length));
  cpu_reduce(&(reduce_args){.function = REDUCE_SUM, .out = &out, .in = &parts});
}

void cpu_fused(const fused_args *args) {
  job j = {.args = args, .count = shape_count(&args->space), .row_length = fused_row_length(args)};
  j.block = min64(max64(BLOCK / j.row_length, 1) * j.row_length, j.count);
  j.blocks = ceil_div(j.count, j.block);
  j.groups = min64(j.blocks, MOST_GROUPS);
  j.most_runs = j.block / args->space.dims[args->space.ndim - 1] + 2;
  const int64_t cache_line = 64;
  j.value_bytes = (size_t)(ceil_div(j.block * (int64_t)sizeof(double), cache_line) * cache_line);
  const int64_t group_floats = j.groups * j.row_length;
  int64_t floats = 0;
  for (int i = 0; i < args->instruction_count; i++)
    floats += args->instructions[i].kind == FUSED_COLUMN_SUM ? group_floats : 0;
  storage *partial = storage_create(GT_CPU, (size_t)floats * sizeof(float));
  if (!partial)
    return;
  for (int i = 0; i < args->instruction_count; i++)
    if (args->instructions[i].kind == FUSED_COLUMN_SUM)
      j.partial_sums[i] = memset((float *)partial->data + (floats -= group_floats), 0,
                                 (size_t)group_floats * sizeof(float));
  cpu_parallel(run_groups, &j, j.groups, j.count / j.groups * args->instruction_count,
               (size_t)(args->instruction_count + MAP_MOST_OPERANDS) * j.value_bytes +
                   (size_t)j.most_runs * sizeof(run));
  for (int i = 0; i < args->instruction_count; i++)
    if (j.partial_sums[i])
      finish_column_sum(&j, i);
  storage_release(partial);
}
