/* Loads and stores whose dtype is known only at run time, so that one kernel serves every mix of
 * dtypes. A thread moves a batch at once: the branch on the dtype is then paid once for many
 * elements, and the loads are all in flight together.
 *
 * A batch is Count vectors of Width elements, of which the first `valid` exist. `address(k)` says
 * where vector k lies. Width is 1, or QUAD in f32 for the dtypes that has_quads allows. */
#ifndef KERNELS_CUDA_COMMON_ELEMENTS_CUH
#define KERNELS_CUDA_COMMON_ELEMENTS_CUH

#include "kernels/cuda/common/common.cuh"

constexpr int QUAD = 4;

static inline bool has_quads(gt_dtype dtype) {
  return dtype_is_unsigned_byte(dtype) || dtype == GT_F32 || dtype_is_half(dtype);
}

/* An array's memory, without its shape. */
struct elements {
  char *data;
  gt_dtype dtype;
  int bytes; /* of one element */

  DEVICE char *at(int64_t index) const {
    return data + index * bytes;
  }
};

static inline elements elements_of(const array *a) {
  return {(char *)a->data, a->dtype, (int)gt_dtype_size(a->dtype)};
}

/* The addresses of vectors that are evenly spaced. */
struct spaced {
  char *first;
  int64_t distance;

  /* The empty statement stops the compiler from working both out afresh for every vector. */
  DEVICE spaced(const char *first, int64_t distance) : first((char *)first), distance(distance) {
    asm("" : "+l"(this->first), "+l"(this->distance));
    __builtin_assume(__isGlobal(this->first));
  }

  DEVICE char *operator()(int k) const {
    return first + k * distance;
  }
};

/* Calls `body` with a value of the dtype's type. */
template <int Width, typename Body>
DEVICE void with_type(gt_dtype dtype, Body body) {
  if (dtype == GT_F32)
    body(float{});
  else if (dtype == GT_BF16)
    body(bf16{});
  else if (dtype == GT_F16)
    body(f16{});
  else if (dtype == GT_BOOL)
    body(bool{});
  else if (Width == QUAD || dtype == GT_U8)
    body(uint8_t{});
  else if constexpr (Width != QUAD) {
    if (dtype == GT_I32)
      body(int32_t{});
    else if (dtype == GT_I64)
      body(int64_t{});
    else if (dtype == GT_F64)
      body(double{});
    else if (dtype == GT_I16)
      body(int16_t{});
    else
      body(int8_t{});
  }
}

/* Starts the loads and leaves their bits in `to`. Nothing waits for them until decode_quads. */
template <int Count, typename Address>
DEVICE void fetch_quads(float (&to)[Count][QUAD], gt_dtype dtype, int valid, Address address) {
  const auto fetch = [&](auto words) {
#pragma unroll
    for (int k = 0; k < Count; k++) {
      decltype(words) bits = {};
      if (k < valid)
        copy_packed(&bits, (const decltype(words) *)address(k));
      for (int i = 0; i < (int)(sizeof bits / sizeof(float)); i++)
        to[k][i] = bits.element[i];
    }
  };
  if (dtype == GT_F32)
    fetch(packed<float, QUAD>{});
  else if (!dtype_is_unsigned_byte(dtype))
    fetch(packed<float, QUAD / 2>{});
  else
    fetch(packed<float, 1>{});
}

/* A byte becomes the lowest of 2^23, since the instruction that converts it is too slow. */
DEVICE void decode_bytes(float (&quad)[QUAD]) {
  constexpr float offset = 0x1p23F;
  constexpr uint32_t upper_from_offset = 0x7650;
  const uint32_t bytes = __float_as_uint(quad[0]);
#pragma unroll
  for (int j = 0; j < QUAD; j++)
    quad[j] = __uint_as_float(__byte_perm(bytes, __float_as_uint(offset), upper_from_offset + j)) -
              offset;
}

template <int Count>
DEVICE void decode_quads(float (&values)[Count][QUAD], gt_dtype dtype) {
  const auto decode = [&](auto zero) {
#pragma unroll
    for (int k = 0; k < Count; k++) {
      packed<decltype(zero), QUAD> bits;
      memcpy(&bits, values[k], sizeof bits);
      unpack(bits, values[k]);
    }
  };
  if (dtype == GT_BF16)
    decode(bf16{});
  else if (dtype == GT_F16)
    decode(f16{});
  else if (dtype != GT_F32)
    for (auto &quad : values)
      decode_bytes(quad);
}

/* Vectors that do not exist are zero. */
template <typename C, int Count, int Width, typename Address>
DEVICE void load_batch(C (&to)[Count][Width], gt_dtype dtype, int valid, Address address) {
  if constexpr (Width == QUAD) {
    fetch_quads(to, dtype, valid, address);
    decode_quads(to, dtype);
  } else {
    with_type<1>(dtype == GT_BOOL ? GT_U8 : dtype, [&](auto zero) {
      decltype(zero) raw[Count];
#pragma unroll
      for (int k = 0; k < Count; k++)
        raw[k] = k < valid ? *(const decltype(zero) *)address(k) : zero;
#pragma unroll
      for (int k = 0; k < Count; k++)
        to[k][0] = convert<C>(raw[k]);
    });
  }
}

template <typename C, int Count, int Width, typename Address>
DEVICE void store_batch(const C (&from)[Count][Width], gt_dtype dtype, int valid, Address address) {
  with_type<Width>(dtype, [&](auto zero) {
#pragma unroll
    for (int k = 0; k < Count; k++) {
      const auto bits = pack<decltype(zero)>(from[k]);
      if (k < valid)
        store_packed((decltype(zero) *)address(k), bits);
    }
  });
}

template <typename C>
DEVICE void store_element(const elements &to, int64_t index, C value) {
  const C batch[1][1] = {{value}};
  store_batch(batch, to.dtype, 1, [&](int) { return to.at(index); });
}

/* An i32 or an i64. */
DEVICE int64_t load_index(const void *address, gt_dtype dtype) {
  return dtype == GT_I64 ? *(const int64_t *)address : *(const int32_t *)address;
}

#endif
