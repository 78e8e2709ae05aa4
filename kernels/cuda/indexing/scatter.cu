/* Writing by index, where the last value wins. Each place that an index can name has a slot. The
 * values first claim their slots with an atomic maximum of their positions, and then the winners
 * are written. Where whole lines of slots fit in shared memory, one kernel does both and also
 * copies the base.
 *
 * Claims cost a random access each, so single elements are first written with none. Two marks for
 * each slot, which stay in the cache, then tell the places that were named twice. */
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/indexing/indexing.cuh"

namespace {

/* POSITION has no memory: its offsets number the values that can name one slot. */
enum { SLOT = INDEXING_ARRAYS, POSITION, ARRAYS };
enum phase { TRY, CLEAR, CLAIM, WRITE };

/* A scatter is sparse if it has fewer than one value for this many slots. */
constexpr int SPARSE = 8;

constexpr int SLOTS_IN_MARK_WORD = 16;

struct claims {
  layout<ARRAYS> places;
  elements values, index, table;
  char *slots; /* null if it does not matter which value wins */
  const uint32_t *first_slot;
  uint32_t *marks; /* or null. The first word says whether any slot is contested */
  index_range range;
  int64_t table_step, slot_step; /* in bytes, along the indexed dimension */
  uint32_t first_position;
  fault *faults;
};

/* A thread takes a batch of words, as in a gather. The bound is memory. */
template <typename Word>
__global__ void __launch_bounds__(INDEXING_THREADS)
    claim_kernel(const __grid_constant__ claims p, phase now) {
  await_earlier_kernels();
  if (p.marks && now != TRY && !*p.marks)
    return;
  const bool writes = now == TRY || now == WRITE;
  uint32_t offset[ARRAYS][INDEXING_BATCH];
  const int valid = p.places.locate<INDEXING_THREADS>(offset);
  int64_t row[INDEXING_BATCH];
  Word words[INDEXING_BATCH] = {};
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++) {
    row[k] = load_index(p.index.data + (k < valid ? offset[INDEX][k] : 0), p.index.dtype);
    if (k < valid && writes)
      words[k] = *(const Word *)(p.values.data + offset[VALUES][k]);
  }
  bool wins[INDEXING_BATCH];
  uint32_t *mark[INDEXING_BATCH], named[INDEXING_BATCH], seen[INDEXING_BATCH] = {};
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++) {
    row[k] = k < valid ? index_row(&p.range, row[k], p.faults) : NOT_HERE;
    wins[k] = row[k] != NOT_HERE && writes;
    named[k] = 0;
    if (row[k] == NOT_HERE || !p.slots)
      continue;
    uint32_t *slot = (uint32_t *)(p.slots + offset[SLOT][k] + row[k] * p.slot_step);
    const uint32_t position = p.first_position + offset[POSITION][k];
    mark[k] = p.marks + 1 + (slot - p.first_slot) / SLOTS_IN_MARK_WORD;
    named[k] = 1U << (slot - p.first_slot) % SLOTS_IN_MARK_WORD;
    if (now == TRY)
      seen[k] = atomicOr(mark[k], named[k]);
    else if (p.marks && !(*mark[k] >> SLOTS_IN_MARK_WORD & named[k]))
      wins[k] = false;
    else if (now == CLEAR)
      *slot = 0;
    else if (now == CLAIM)
      atomicMax(slot, position);
    else
      wins[k] = *slot == position;
  }
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++) {
    Word *to = (Word *)(p.table.data + offset[TABLE][k] + row[k] * p.table_step);
    if (wins[k] && now == TRY)
      __stcs(to, words[k]); /* so as not to push the marks out of the cache */
    else if (wins[k])
      *to = words[k];
  }
  bool contests = false;
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++) {
    contests |= (seen[k] & named[k]) != 0;
    if (seen[k] & named[k])
      atomicOr(mark[k], named[k] << SLOTS_IN_MARK_WORD);
  }
  if (contests && !*p.marks)
    *p.marks = 1;
}

void run_phase(const indexing_args *args, const array (&whole)[ARRAYS], bool has_slots,
               uint32_t *marks, int64_t slot_step, phase now) {
  array arrays[ARRAYS];
  memcpy(arrays, whole, sizeof arrays);
  const int bytes = (int)gt_dtype_size(args->values->dtype);
  for_each_piece(arrays, [&](const array *views) {
    const auto launch = [&](auto word) {
      const claims p = {layout<ARRAYS>(views, (int)sizeof word / bytes),
                        elements_of(&views[VALUES]),
                        elements_of(&views[INDEX]),
                        elements_of(&views[TABLE]),
                        has_slots ? (char *)views[SLOT].data : nullptr,
                        (const uint32_t *)whole[SLOT].data,
                        marks,
                        index_range_of(args),
                        args->table->stride[args->dim] * bytes,
                        slot_step * (int64_t)sizeof(uint32_t),
                        (uint32_t)((char *)views[POSITION].data - (char *)whole[POSITION].data),
                        fault_record(GT_CUDA)};
      enqueue(claim_kernel<decltype(word)>,
              {blocks_for(p.places.count, INDEXING_THREADS * INDEXING_BATCH), INDEXING_THREADS}, p,
              now);
    };
    if (now == WRITE && !marks && picks_vectors(args, views, VECTOR_BYTES / bytes))
      launch(uint4{});
    else
      dispatch_size(bytes, launch);
  });
}

void scatter_by_claims(const indexing_args *args) {
  const gt_shape &shape = args->values->shape;
  array arrays[ARRAYS] = {*args->values,
                          *args->index,
                          *args->table,
                          {nullptr, GT_I32, GT_CUDA, shape},
                          {args->table->data, GT_U8, GT_CUDA, shape}};
  arrays[TABLE].shape = shape;
  arrays[TABLE].stride[args->dim] = 0;
  gt_shape claiming = shape; /* what moves as a whole under one index has one slot */
  int64_t slots = 1, positions = 1, slot_step = 0;
  bool values_differ = false;
  for (int d = (int)shape.ndim - 1; d >= 0; d--) {
    if (d == args->dim) {
      slot_step = slots;
      slots *= args->table->shape.dims[d];
    }
    if (arrays[TABLE].stride[d] == 0) {
      arrays[POSITION].stride[d] = positions;
      positions *= shape.dims[d];
      values_differ |= shape.dims[d] > 1 && arrays[VALUES].stride[d] != 0;
    } else if (arrays[INDEX].stride[d] != 0) {
      arrays[SLOT].stride[d] = slots;
      slots *= shape.dims[d];
    } else {
      claiming.dims[d] = 1;
    }
  }
  const bool is_sparse = shape_count(&claiming) * SPARSE < slots;
  const bool tries = values_differ && !is_sparse && shape_equal(&claiming, &shape);
  const int64_t mark_words = tries ? 1 + ceil_div(slots, SLOTS_IN_MARK_WORD) : 0;
  const workspace memory(values_differ ? (slots + mark_words) * sizeof(uint32_t) : 0);
  if (!memory)
    return;
  arrays[SLOT].data = values_differ ? memory.data() : args->table->data;
  uint32_t *marks = tries ? memory.data<uint32_t>() + slots : nullptr;
  if (tries) {
    device_set_bytes(GT_CUDA, marks, 0, mark_words * sizeof(uint32_t));
    run_phase(args, arrays, true, marks, slot_step, TRY);
  }
  if (values_differ) {
    array claimants[ARRAYS];
    for (int i = 0; i < ARRAYS; i++) {
      claimants[i] = arrays[i];
      claimants[i].shape = claiming;
    }
    if (is_sparse || tries)
      run_phase(args, claimants, true, marks, slot_step, CLEAR);
    else
      device_set_bytes(GT_CUDA, memory.data(), 0, slots * sizeof(uint32_t));
    run_phase(args, claimants, true, marks, slot_step, CLAIM);
  }
  run_phase(args, arrays, values_differ, marks, slot_step, WRITE);
}

/* An array as [outer, along the indexed dimension, lines], with strides in bytes. */
struct line_array {
  char *data;
  int64_t outer, along, line;

  DEVICE char *at(int64_t o, int64_t a, int64_t l) const {
    return data + o * outer + a * along + l * line;
  }
};

/* Numbers the elements of a tile, with those that are neighbours in memory next to each other. */
struct tile_order {
  divider fastest;
  uint32_t count;
};

struct line_problem {
  line_array values, index, table, base; /* a scatter in place has no base */
  gt_dtype index_dtype;
  index_range range;
  tile_order sources, rows;
  bool lines_are_dense; /* otherwise neighbouring lines are neighbours in memory */
  uint32_t width, tiles;
  int64_t lines;
  fault *faults;

  DEVICE void find(const tile_order &order, uint32_t element, uint32_t &along,
                   uint32_t &line) const {
    const uint32_t slow = order.fastest.quotient(element);
    const uint32_t fast = element - slow * order.fastest.divisor;
    along = lines_are_dense ? fast : slow;
    line = lines_are_dense ? slow : fast;
  }
};

/* A block takes `width` lines. A slot holds one more than the winner's position. The bound is
 * memory. */
template <typename Word>
__global__ void __launch_bounds__(MOST_BLOCK_THREADS)
    line_kernel(const __grid_constant__ line_problem p) {
  extern __shared__ uint32_t slots[];
  for (uint32_t i = threadIdx.x; i < p.rows.count; i += blockDim.x)
    slots[i] = 0;
  __syncthreads();
  await_earlier_kernels();
  const uint32_t outer = blockIdx.x / p.tiles;
  const int64_t first = (int64_t)(blockIdx.x % p.tiles) * p.width;
  uint32_t along[INDEXING_BATCH], line[INDEXING_BATCH];
  const auto exists = [&](const tile_order &order, uint32_t element, int k) {
    p.find(order, element, along[k], line[k]);
    return element < order.count && first + line[k] < p.lines;
  };
  bool valid[INDEXING_BATCH];
  for (uint32_t i = threadIdx.x; i < p.sources.count; i += INDEXING_BATCH * blockDim.x) {
    int64_t index[INDEXING_BATCH];
#pragma unroll
    for (int k = 0; k < INDEXING_BATCH; k++) {
      valid[k] = exists(p.sources, i + k * blockDim.x, k);
      index[k] = load_index(valid[k] ? p.index.at(outer, along[k], first + line[k]) : p.index.data,
                            p.index_dtype);
    }
#pragma unroll
    for (int k = 0; k < INDEXING_BATCH; k++) {
      const int64_t row = valid[k] ? index_row(&p.range, index[k], p.faults) : NOT_HERE;
      if (row != NOT_HERE)
        atomicMax(&slots[p.lines_are_dense ? line[k] * (uint32_t)p.range.held + (uint32_t)row
                                           : (uint32_t)row * p.width + line[k]],
                  along[k] + 1);
    }
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < p.rows.count; i += INDEXING_BATCH * blockDim.x) {
    Word words[INDEXING_BATCH] = {};
#pragma unroll
    for (int k = 0; k < INDEXING_BATCH; k++) {
      valid[k] = exists(p.rows, i + k * blockDim.x, k);
      const uint32_t winner = valid[k] ? slots[i + k * blockDim.x] : 0;
      valid[k] = valid[k] && (winner || p.base.data);
      const char *from = winner ? p.values.at(outer, winner - 1, first + line[k])
                                : p.base.at(outer, along[k], first + line[k]);
      if (valid[k])
        words[k] = *(const Word *)from;
    }
#pragma unroll
    for (int k = 0; k < INDEXING_BATCH; k++)
      if (valid[k])
        *(Word *)p.table.at(outer, along[k], first + line[k]) = words[k];
  }
}

bool as_lines(const array *a, int64_t dim, line_array *to) {
  const int64_t inner = shape_span(&a->shape, dim + 1, a->shape.ndim);
  const gt_shape shape = {3, {shape_span(&a->shape, 0, dim), a->shape.dims[dim], inner}};
  const int64_t bytes = (int64_t)gt_dtype_size(a->dtype);
  array view;
  if (!array_reshape(a, &shape, &view))
    return false;
  *to = {(char *)a->data, view.stride[0] * bytes, view.stride[1] * bytes,
         view.stride[inner == 1 ? 0 : 2] * bytes};
  return true;
}

/* Gives false, and does nothing, unless each element has an index of its own and the lines suit. */
bool scatter_by_lines(const scatter_args *given) {
  constexpr int64_t least_tile = 4096, most_tile = 1 << 24, plain_shared_bytes = 48 << 10;
  const indexing_args *args = &given->where;
  const gt_shape &shape = args->values->shape;
  line_problem p = {};
  p.range = index_range_of(args);
  if (!array_is_dense(args->table) || !as_lines(args->values, args->dim, &p.values) ||
      !as_lines(args->index, args->dim, &p.index) || !as_lines(args->table, args->dim, &p.table))
    return false;
  if (given->base && !(shape_equal(&args->table->shape, &given->base->shape) &&
                       as_lines(given->base, args->dim, &p.base)))
    return false;
  const int64_t length = shape.dims[args->dim];
  const int64_t inner = shape_span(&shape, args->dim + 1, shape.ndim);
  const int64_t outer = inner == 1 ? 1 : shape_span(&shape, 0, args->dim);
  p.lines_are_dense = inner == 1;
  p.lines = shape_count(&shape) / length / outer;
  const int64_t fitting = gpu.shared_bytes_per_block / (p.range.held * (int64_t)sizeof(uint32_t));
  const int64_t wanted = max64(least_tile / max64(length, p.range.held), inner == 1 ? 1 : 8);
  const int64_t width = min64(power_of_two_for(min64(wanted, fitting) / 2 + 1, 1 << 12), p.lines);
  const int64_t blocks = outer * ceil_div(p.lines, width);
  const bool is_idle = blocks < gpu.multiprocessors / 2 && length * width > 4 * least_tile;
  if (fitting < (inner == 1 ? 1 : 2) || (inner > 1 && p.index.line == 0) || is_idle ||
      length * SPARSE < p.range.held || length * width > most_tile || blocks > INT32_MAX)
    return false;
  p.index_dtype = args->index->dtype;
  p.width = (uint32_t)width;
  p.tiles = (uint32_t)ceil_div(p.lines, width);
  p.sources = {divider_for(inner == 1 ? length : width), (uint32_t)(length * width)};
  p.rows = {divider_for(inner == 1 ? p.range.held : width), (uint32_t)(p.range.held * width)};
  p.faults = fault_record(GT_CUDA);
  const int64_t shared = p.rows.count * (int64_t)sizeof(uint32_t);
  dispatch_size(gt_dtype_size(args->values->dtype), [&](auto word) {
    const auto kernel = line_kernel<decltype(word)>;
    if (shared > plain_shared_bytes)
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                           gpu.shared_bytes_per_block);
    const int threads = shared > plain_shared_bytes       ? MOST_BLOCK_THREADS
                        : shared > plain_shared_bytes / 2 ? MOST_BLOCK_THREADS / 2
                                                          : INDEXING_THREADS;
    enqueue(kernel, {(unsigned)blocks, threads, (size_t)shared}, p);
  });
  return true;
}

} // namespace

void cuda_scatter(const scatter_args *args) {
  const bool writes = array_count(args->where.values) > 0 && array_count(args->where.table) > 0;
  if (writes && scatter_by_lines(args))
    return;
  if (args->base)
    array_copy(args->whole, args->base);
  if (writes)
    scatter_by_claims(&args->where);
}
