/* Maps over contiguous, aligned arrays. The kernel in map.cu spends a dozen instructions on each
 * element's place and dtypes. That hides behind the memory traffic of wide elements, but not of
 * narrow ones, nor beside a long function. Those maps, and the casts, have a kernel each here. */
#include "kernels/cuda/map/dense.h"

#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/layout.cuh"
#include "kernels/cuda/common/store_whole.cuh"
#include "kernels/cuda/map/arithmetic.cuh"

#include <algorithm>

namespace {

constexpr int THREADS = 256;
constexpr int BATCH = 2;

/* A set of operands. */
constexpr unsigned FIRST = 1, SECOND = 2, THIRD = 4;

struct dense_operand {
  const void *data; /* NULL for a constant */
  float real;
  int32_t integer;
};

struct dense_problem {
  void *out;
  uint32_t vectors;
  unsigned repeating; /* the constants, and the operands of which one element stands for all */
  dense_operand in[MAP_MOST_OPERANDS];
};

/* A thread's share of an operand, which stays packed until it is used. */
template <typename T, int Width>
struct operand_batch {
  /* As words, or the compiler would keep each byte in a register of its own. */
  using word = std::conditional_t<sizeof(T) * Width == sizeof(uint16_t), uint16_t, uint32_t>;
  static constexpr int WORDS = sizeof(T) * Width / sizeof(word);
  packed<word, WORDS> raw[BATCH];
  bool repeats;
  float repeated; /* for floats, since a constant beside f16 or bf16 has the precision of f32 */

  DEVICE void fetch(const dense_operand &from, bool it_repeats, const uint32_t (&vector)[BATCH]) {
    const T *data = (const T *)from.data;
    repeats = it_repeats;
    if (!repeats) {
#pragma unroll
      for (int k = 0; k < BATCH; k++)
        raw[k] = load_packed<WORDS>((const word *)(data + vector[k] * Width));
      return;
    }
    word bits = 0;
    if constexpr (is_float<T>)
      repeated = data ? convert<float>(*data) : from.real;
    else
      bits = (word)(data ? *data : from.integer) * (sizeof(T) == 1 ? (word)0x01010101 : 1);
    for (auto &vector_bits : raw)
      for (word &each : vector_bits.element)
        each = bits;
  }

  template <typename C>
  DEVICE void decode(int k, C (&to)[Width]) const {
    if constexpr (std::is_same_v<T, f16>) {
      /* In pairs, which saves taking each word apart. */
#pragma unroll
      for (int i = 0; i < WORDS; i++) {
        const float2 pair = __half22float2(*(const __half2 *)&raw[k].element[i]);
        to[2 * i] = pair.x;
        to[2 * i + 1] = pair.y;
      }
    } else {
      packed<T, Width> elements;
      memcpy(&elements, &raw[k], sizeof elements);
      unpack(elements, to);
    }
    if (is_float<T> && repeats)
      for (C &value : to)
        value = repeated;
  }
};

/* A thread takes BATCH vectors, a block's width apart, of 16 bytes in the widest dtype. Past the
 * end it reads the last vector and writes nothing. If Repeating is not 0 it is the problem's, so
 * that what depends on those operands alone is worked out once. The bound is memory. */
template <map_function Function, typename Out, typename In, unsigned Repeating>
__global__ void __launch_bounds__(THREADS)
    dense_kernel(const __grid_constant__ dense_problem problem) {
  using C = compute_type<In>;
  using Condition = std::conditional_t<Function == MAP_WHERE, uint8_t, In>;
  constexpr int arity = map_arity(Function);
  constexpr int width = std::min(vector_width<Out>, vector_width<In>);
  const uint32_t first = blockIdx.x * (THREADS * BATCH) + threadIdx.x;
  uint32_t vector[BATCH];
  for (int k = 0; k < BATCH; k++)
    vector[k] = min(first + k * THREADS, problem.vectors - 1);
  const unsigned repeating = Repeating || arity == 1 ? Repeating : problem.repeating;
  operand_batch<Condition, width> a;
  operand_batch<In, width> b, c;
  await_earlier_kernels();
  a.fetch(problem.in[0], repeating & FIRST, vector);
  if constexpr (arity > 1)
    b.fetch(problem.in[1], repeating & SECOND, vector);
  if constexpr (arity > 2)
    c.fetch(problem.in[2], repeating & THIRD, vector);
#pragma unroll
  for (int k = 0; k < BATCH; k++) {
    C x[width], y[width] = {}, z[width] = {};
    a.decode(k, x);
    if constexpr (arity > 1)
      b.decode(k, y);
    if constexpr (arity > 2)
      c.decode(k, z);
    map_elements<Function, is_half<Out>>(x, y, z);
    const packed<Out, width> bits = pack<Out>(x);
    if (first + k * THREADS < problem.vectors)
      store_whole((Out *)problem.out + vector[k] * width, bits);
  }
}

using dense_function = void (*)(dense_problem);

/* Which kernels exist, casts apart: all for the narrow dtypes, and pow in f32 too. A bool is read
 * as a u8. */
template <map_function Function, typename Out, typename In>
constexpr bool has_kernel() {
  constexpr bool gives_bool = std::is_same_v<Out, bool>;
  if (Function == MAP_COPY || (map_rule_of(Function) == RULE_FLOATS && !is_float<In>))
    return false;
  if (Function == MAP_POW)
    return is_float<Out> && sizeof(In) <= sizeof(float);
  if (std::is_same_v<In, float> || sizeof(In) > sizeof(float))
    return false;
  return map_gives_bool(Function) ? gives_bool : !gives_bool || sizeof(In) == 1;
}

template <map_function Function, typename Out, typename In>
dense_function kernel_for(unsigned repeating) {
  if constexpr (has_kernel<Function, Out, In>()) {
    if constexpr (Function == MAP_POW) {
      if (repeating == SECOND)
        return dense_kernel<Function, Out, In, SECOND>;
      if (repeating == FIRST)
        return dense_kernel<Function, Out, In, FIRST>;
    }
    if constexpr (Function == MAP_CLAMP && std::is_same_v<Out, In>) {
      if (repeating == (SECOND | THIRD))
        return dense_kernel<Function, Out, In, SECOND | THIRD>;
    }
    return dense_kernel<Function, Out, In, 0>;
  }
  return nullptr;
}

template <typename Out, typename In>
dense_function kernel_for(map_function function, unsigned repeating) {
  switch (function) {
#define MAP_FUNCTION(NAME, ...)                                                                    \
  case MAP_##NAME:                                                                                 \
    return kernel_for<MAP_##NAME, Out, In>(repeating);
#define MAP_COMMON_ONLY
#include "kernels/map_table.def"
  default:
    return nullptr;
  }
}

/* Does nothing for i8 and i16, which are left to the general kernel. */
template <typename Body>
void dispatch_number(gt_dtype dtype, Body body) {
  if (dtype_is_unsigned_byte(dtype))
    body(uint8_t{});
  else if (dtype == GT_I32)
    body(int32_t{});
  else if (dtype == GT_I64)
    body(int64_t{});
  else if (dtype_is_float(dtype))
    dispatch_float(dtype, body);
}

/* NULL if there is none. */
dense_function kernel_for(map_function function, gt_dtype out, gt_dtype in, unsigned repeating) {
  dense_function kernel = nullptr;
  dispatch_number(in, [&](auto in_zero) {
    using In = decltype(in_zero);
    if (function == MAP_COPY && out == GT_BOOL)
      kernel = dense_kernel<MAP_COPY, bool, In, 0>;
    else if (function == MAP_COPY)
      dispatch_number(out,
                      [&](auto zero) { kernel = dense_kernel<MAP_COPY, decltype(zero), In, 0>; });
    else if (out == GT_BOOL)
      kernel = kernel_for<bool, In>(function, repeating);
    else if (out == in)
      kernel = kernel_for<In, In>(function, repeating);
  });
  return kernel;
}

gt_dtype read_as(gt_dtype dtype) {
  return dtype == GT_BOOL ? GT_U8 : dtype;
}

bool holds(gt_dtype dtype, int64_t constant) {
  if (dtype == GT_U8)
    return constant == (uint8_t)constant;
  return dtype != GT_I32 || constant == (int32_t)constant;
}

} // namespace

bool map_dense(const map_args *args, const array *arrays) {
  const array &out = arrays[0];
  const array *operands = arrays + 1;
  const int arity = map_arity(args->function);
  const int conditions = args->function == MAP_WHERE;
  const array *lead = std::find_if(operands + conditions, operands + arity,
                                   [](const array &a) { return a.data && last_stride(a) != 0; });
  if (lead == operands + arity || out.shape.ndim != 1 ||
      args->compute != dtype_compute(lead->dtype))
    return false;
  const gt_dtype dtype = read_as(lead->dtype);
  const int width = VECTOR_BYTES / (int)std::max(gt_dtype_size(out.dtype), gt_dtype_size(dtype));
  if (!has_vectors(out, width))
    return false;

  dense_problem problem = {out.data, (uint32_t)(last_size(out) / width)};
  for (int i = 0; i < arity; i++) {
    const array &in = operands[i];
    const bool repeats = last_stride(in) == 0;
    const bool fits = in.data ? read_as(in.dtype) == (i < conditions ? GT_U8 : dtype)
                              : i >= conditions && holds(dtype, args->in[i].integer);
    if (!fits || !(repeats || has_vectors(in, width)))
      return false;
    problem.in[i] = {in.data, (float)args->in[i].real, (int32_t)args->in[i].integer};
    problem.repeating |= repeats << i;
  }
  const dense_function kernel = kernel_for(args->function, out.dtype, dtype, problem.repeating);
  if (kernel)
    enqueue(kernel, {blocks_for(problem.vectors, THREADS * BATCH), THREADS}, problem);
  return kernel != nullptr;
}
