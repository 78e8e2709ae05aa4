#include "kernels/cuda/common/elements.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/layout.cuh"
#include "kernels/cuda/map/arithmetic.cuh"
#include "kernels/cuda/map/dense.h"
#include "kernels/cuda/map/transpose.h"

namespace {

constexpr int THREADS = 128;
constexpr int BATCH = 4;
/* More dimensions are rare, and would make every launch copy more bytes. */
constexpr int QUAD_DIMS = 4;
/* From this size, a second launch for the last few elements costs less than doing without quads. */
constexpr int64_t LONG_RUN = 1 << 18;

template <typename C>
struct operand {
  const char *data; /* NULL for a constant */
  C constant;
  gt_dtype dtype;
  bool repeats; /* one element stands for a whole vector */
};

template <typename C, int Arity, int Width>
struct map_problem {
  layout<1 + Arity, Width == QUAD ? QUAD_DIMS : GT_MAX_DIMS> places; /* the output's come first */
  map_function function;
  gt_dtype out_dtype;
  char *out;
  operand<C> in[Arity];
};

template <map_function Function, bool HalfResult, typename C, int Arity, int Width>
DEVICE void apply(C (&values)[Arity][BATCH][Width]) {
  if constexpr (map_arity(Function) == Arity) {
#pragma unroll
    for (int k = 0; k < BATCH; k++)
      map_elements<Function, HalfResult>(values[0][k], values[Arity / 2][k], values[Arity - 1][k]);
  }
}

template <map_function Function, typename C, int Arity, int Width>
DEVICE void apply(gt_dtype out_dtype, C (&values)[Arity][BATCH][Width]) {
  if constexpr (has_shortcut(Function, true) && std::is_same_v<C, float>) {
    if (out_dtype == GT_F16 || out_dtype == GT_BF16)
      return apply<Function, true>(values);
  }
  apply<Function, false>(values);
}

/* Leaves the results in the first operand's place. */
template <typename C, int Arity, int Width>
DEVICE void apply(map_function function, gt_dtype out_dtype, C (&values)[Arity][BATCH][Width]) {
  switch (function) {
#define MAP_FUNCTION(NAME, arity, p, q, r, rule, ...)                                              \
  case MAP_##NAME:                                                                                 \
    if constexpr (is_float<C> || rule != RULE_FLOATS)                                              \
      apply<MAP_##NAME>(out_dtype, values);                                                        \
    break;
#define MAP_COMMON_ONLY
#include "kernels/map_table.def"
  default:
    break;
  }
}

/* The same for a function that is not a common one, with a call for each element. */
template <typename C, int Width>
DEVICE void call(map_function function, C (&values)[MAP_MOST_OPERANDS][BATCH][Width]) {
#pragma unroll
  for (int k = 0; k < BATCH; k++) {
#pragma unroll
    for (int j = 0; j < Width; j++) {
      C &first = values[0][k][j];
      if constexpr (std::is_same_v<C, float>)
        first = map_any_f32(function, first, values[1][k][j], values[2][k][j]);
      else if constexpr (std::is_same_v<C, double>)
        first = map_any_f64(function, first, values[1][k][j], values[2][k][j]);
      else
        first = map_any_i64(function, first, values[1][k][j], values[2][k][j]);
    }
  }
}

template <typename C, int Width>
DEVICE void fetch(C (&to)[BATCH][Width], const operand<C> &from, int valid,
                  const uint32_t (&offset)[BATCH]) {
  const auto address = [&](int k) { return from.data + offset[k]; };
  if constexpr (Width == QUAD) {
    if (!from.repeats)
      return fetch_quads(to, from.dtype, valid, address);
  }
  C single[BATCH][1];
  for (int k = 0; k < BATCH; k++)
    single[k][0] = from.constant;
  if (from.data)
    load_batch(single, from.dtype, valid, address);
  for (int k = 0; k < BATCH; k++)
    for (int j = 0; j < Width; j++)
      to[k][j] = single[k][0];
}

/* A thread takes BATCH vectors, a block's width apart, and starts every operand's loads before it
 * uses any. The function and the dtypes are branches that the whole grid takes alike. The bound is
 * memory. */
template <typename C, int Arity, int Width, bool Common>
__global__ void __launch_bounds__(THREADS)
    map_kernel(const __grid_constant__ map_problem<C, Arity, Width> problem) {
  uint32_t offset[1 + Arity][BATCH];
  const int valid = problem.places.template locate<THREADS>(offset);
  C values[Arity][BATCH][Width] = {};
  await_earlier_kernels();
#pragma unroll
  for (int i = 0; i < Arity; i++)
    fetch(values[i], problem.in[i], valid, offset[1 + i]);
  if constexpr (Width == QUAD) {
#pragma unroll
    for (int i = 0; i < Arity; i++)
      if (!problem.in[i].repeats)
        decode_quads(values[i], problem.in[i].dtype);
  }
  if constexpr (Common)
    apply(problem.function, problem.out_dtype, values);
  else
    call(problem.function, values);
  store_batch(values[0], problem.out_dtype, valid,
              [&](int k) { return problem.out + offset[0][k]; });
}

template <typename C, int Arity, int Width>
void launch(const map_args &args, const array *arrays) {
  map_problem<C, Arity, Width> problem = {
      {arrays, Width}, args.function, arrays[0].dtype, (char *)arrays[0].data};
  for (int i = 0; i < Arity; i++) {
    const array &in = arrays[1 + i];
    const C constant = args.compute == GT_I64 ? (C)args.in[i].integer : (C)args.in[i].real;
    problem.in[i] = {(const char *)in.data, constant, in.dtype, last_stride(in) == 0};
  }
  auto *kernel = map_kernel<C, Arity, Width, true>;
  if constexpr (Arity == MAP_MOST_OPERANDS)
    kernel = map_is_common(args.function) ? kernel : map_kernel<C, Arity, Width, false>;
  enqueue(kernel, {blocks_for(problem.places.count, THREADS * BATCH), THREADS}, problem);
}

bool moves_quads(const array *arrays, int count) {
  bool all = arrays[0].shape.ndim <= QUAD_DIMS;
  for (int i = 0; all && i < count; i++)
    all = (i > 0 && last_stride(arrays[i]) == 0) ||
          (has_quads(arrays[i].dtype) && has_vectors(arrays[i], QUAD));
  return all;
}

/* Sees each row as f32 elements, which moving leaves as they are, if its bytes make quads. */
bool view_as_words(const array *arrays, array *words) {
  const int per_vector = VECTOR_BYTES / (int)gt_dtype_size(arrays[0].dtype);
  if (!has_vectors(arrays[0], per_vector) || !has_vectors(arrays[1], per_vector))
    return false;
  const int last = (int)arrays[0].shape.ndim - 1;
  for (int i = 0; i < 2; i++) {
    words[i] = arrays[i];
    words[i].dtype = GT_F32;
    words[i].shape.dims[last] = arrays[i].shape.dims[last] / per_vector * QUAD;
    for (int d = 0; d < last; d++)
      words[i].stride[d] = arrays[i].stride[d] / per_vector * QUAD;
  }
  return moves_quads(words, 2);
}

/* Copies that convert nothing need not know their dtype. */
bool copy_bits(const map_args &args, const array *arrays) {
  const gt_dtype dtype = arrays[0].dtype;
  if (args.function != MAP_COPY || !arrays[1].data || arrays[1].dtype != dtype ||
      args.compute != dtype_compute(dtype))
    return false;
  array words[2];
  if (!view_as_words(arrays, words))
    return transpose_copy(&arrays[0], &arrays[1]);
  launch<float, 1, QUAD>(args, words);
  return true;
}

/* Whether it maps bytes to bytes by way of integers that f32 holds exactly. */
bool stays_small(const map_args &args) {
  bool small = args.compute == GT_I64 && map_is_common(args.function) && args.function != MAP_POW &&
               dtype_is_unsigned_byte(args.out->dtype);
  for (int i = 0; small && i < map_arity(args.function); i++) {
    const map_operand &in = args.in[i];
    small = in.array ? dtype_is_unsigned_byte(in.array->dtype) : (uint64_t)in.integer <= UINT8_MAX;
  }
  return small;
}

/* A map that passes only values that f32 holds, or that it would round alike, can use quads. */
gt_dtype compute_dtype(const map_args &args) {
  if (stays_small(args))
    return GT_F32;
  if (args.function != MAP_COPY)
    return args.compute;
  if (const array *in = args.in[0].array)
    return dtype_is_unsigned_byte(in->dtype) ? GT_F32 : args.compute;
  const bool rounds_alike = dtype_compute(args.out->dtype) == GT_F32 || args.in[0].real == 0;
  return args.compute == GT_F64 && rounds_alike ? GT_F32 : args.compute;
}

template <int Arity>
void map_piece(const map_args &args, array (&arrays)[1 + Arity]) {
  const int64_t length = last_size(arrays[0]);
  const int64_t ragged = length % VECTOR_BYTES;
  if (arrays[0].shape.ndim == 1 && length >= LONG_RUN && ragged) {
    for (const int64_t begin : {int64_t{0}, length - ragged}) {
      array part[1 + Arity];
      for (int i = 0; i <= Arity; i++)
        part[i] = array_slice(&arrays[i], 0, begin, begin ? ragged : length - ragged, 1);
      map_piece<Arity>(args, part);
    }
    return;
  }
  if ((Arity == 1 && copy_bits(args, arrays)) || map_dense(&args, arrays))
    return;
  const gt_dtype compute = compute_dtype(args);
  if (compute == GT_F32 && moves_quads(arrays, 1 + Arity))
    return launch<float, Arity, QUAD>(args, arrays);
  dispatch_compute(compute, [&](auto zero) { launch<decltype(zero), Arity, 1>(args, arrays); });
}

template <int Arity>
void map(const map_args &args) {
  array arrays[1 + Arity];
  arrays[0] = *args.out;
  for (int i = 0; i < Arity; i++) {
    const array *in = i < map_arity(args.function) ? args.in[i].array : nullptr;
    arrays[1 + i] = in ? *in : array{nullptr, GT_U8, GT_CUDA, args.out->shape, {}};
  }
  sort_dimensions(arrays, 1 + Arity);
  for_each_piece(arrays, [&](auto &piece) { map_piece<Arity>(args, piece); });
}

/* A thread for each element. The bound is memory. */
__global__ void arange_kernel(elements out, int64_t count, arange_args args, bool integer) {
  await_earlier_kernels();
  const int64_t i = grid_thread();
  if (i >= count)
    return;
  const int64_t steps = args.first + i;
  if (integer)
    store_element(out, i, convert<int64_t>(args.start) + steps * convert<int64_t>(args.step));
  else
    store_element(out, i, __dadd_rn(args.start, __dmul_rn((double)steps, args.step)));
}

} // namespace

void cuda_map(const map_args *args) {
  if (array_count(args->out) == 0)
    return;
  const int arity = map_is_common(args->function) ? map_arity(args->function) : MAP_MOST_OPERANDS;
  if (arity == 1)
    map<1>(*args);
  else if (arity == 2)
    map<2>(*args);
  else
    map<MAP_MOST_OPERANDS>(*args);
}

void cuda_arange(const arange_args *args) {
  const int64_t count = array_count(args->out);
  if (count > 0)
    enqueue(arange_kernel, {blocks_for(count, THREADS), THREADS}, elements_of(args->out), count,
            *args, !dtype_is_float(args->out->dtype));
}
