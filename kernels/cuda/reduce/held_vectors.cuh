/* A thread's batch of vectors, kept in registers as they lie in memory and widened where they are
 * used. So a thread has 128 bytes in flight whatever the dtype, which is what saturates memory. */
#ifndef KERNELS_CUDA_REDUCE_HELD_VECTORS_CUH
#define KERNELS_CUDA_REDUCE_HELD_VECTORS_CUH

#include "kernels/cuda/common/elements.cuh"

constexpr int HELD_VECTORS = 8;

/* Walks over evenly spaced vectors in device memory. */
struct cursor {
  char *place;
  int64_t distance;

  /* The empty statement keeps it to one addition, which spares the registers for a product. */
  DEVICE char *next() {
    asm("" : "+l"(place));
    __builtin_assume(__isGlobal(place));
    char *current = place;
    place += distance;
    return current;
  }

  DEVICE void move_by_batches(int count) {
    place += count * HELD_VECTORS * distance;
  }
};

/* Width elements of type T make a vector, which is aligned to its size. */
template <typename T, int Width>
struct held_vectors {
  using value = std::conditional_t<sizeof(T) == 1, float, compute_type<T>>;
  static constexpr int PER_WORD = sizeof(uint32_t) / sizeof(T);
  packed<uint32_t, Width / PER_WORD> vector[HELD_VECTORS];

  /* The first `valid` vectors exist, and the rest are filled with `padding`. A larger `valid` than
   * the batch does no harm, here or in `store`. */
  template <typename Address>
  DEVICE void load(const elements &, Address address, int valid, value padding = 0) {
    value paddings[PER_WORD];
    for (value &each : paddings)
      each = padding;
    const packed<T, PER_WORD> bits = pack<T>(paddings);
#pragma unroll
    for (int k = 0; k < HELD_VECTORS; k++) {
      for (uint32_t &word : vector[k].element)
        memcpy(&word, &bits, sizeof word);
      if (const char *from = address.next(); k < valid)
        vector[k] = load_packed<Width / PER_WORD>((const uint32_t *)from);
    }
  }

  DEVICE value at(int k, int j) const {
    packed<T, PER_WORD> word;
    memcpy(&word, &vector[k].element[j / PER_WORD], sizeof word);
    value values[PER_WORD];
    unpack(word, values);
    return values[j % PER_WORD];
  }

  /* Stops the compiler from keeping widened values for a later use. */
  DEVICE void forget_values() {
#pragma unroll
    for (auto &words : vector)
#pragma unroll
      for (uint32_t &word : words.element)
        asm volatile("" : "+r"(word));
  }

  /* Calls `change(k, values)` on each vector in turn, and writes what it leaves as Out. */
  template <typename Out, typename Change>
  DEVICE void store(const elements &, cursor address, int valid, Change change) const {
#pragma unroll
    for (int k = 0; k < HELD_VECTORS; k++) {
      if (k >= valid)
        break;
      value values[Width];
#pragma unroll
      for (int j = 0; j < Width; j++)
        values[j] = at(k, j);
      change(k, values);
      store_vector((Out *)address.next(), values);
    }
  }
};

/* Single elements of any dtype, held as the type C that they are computed in. */
template <typename C>
struct held_vectors<C, 1> {
  using value = C;
  C vector[HELD_VECTORS][1];

  DEVICE void load(const elements &from, cursor address, int valid, C padding = 0) {
    load_batch(vector, from.dtype, valid, spaced(address.place, address.distance));
#pragma unroll
    for (int k = 0; k < HELD_VECTORS; k++)
      vector[k][0] = k < valid ? vector[k][0] : padding;
  }

  DEVICE C at(int k, int) const {
    return vector[k][0];
  }

  DEVICE void forget_values() {
  }

  template <typename Out, typename Change>
  DEVICE void store(const elements &to, cursor address, int valid, Change change) {
#pragma unroll
    for (int k = 0; k < HELD_VECTORS; k++)
      change(k, vector[k]);
    store_batch(vector, to.dtype, valid, spaced(address.place, address.distance));
  }
};

/* A vector holds either Along elements of one line, or one element each of Across lines. */
template <typename In, typename Out, int AlongCount, int AcrossCount>
struct vector_form {
  using in = In;
  using out = Out;
  static constexpr int ALONG = AlongCount;
  static constexpr int ACROSS = AcrossCount;
  static constexpr int WIDTH = ALONG * ACROSS;
  using held = held_vectors<In, WIDTH>;
  using value = typename held::value;

  /* The size of an element of `of`, which has type T unless it is taken one element at a time. */
  template <typename T = In>
  static DEVICE int element_bytes(const elements &of) {
    return WIDTH > 1 ? (int)sizeof(T) : of.bytes;
  }
};

template <typename C>
using scalar_form = vector_form<C, C, 1, 1>;

/* Calls `body` with the form of Width elements that suits the way in which the lines lie. */
template <typename In, typename Out = In, int Width = vector_width<Out>, typename Body>
void dispatch_direction(bool side_by_side, Body body) {
  if (side_by_side)
    body(vector_form<In, Out, 1, Width>{});
  else
    body(vector_form<In, Out, Width, 1>{});
}

/* The same, from f32, f16 or bf16 to itself or to f32. */
template <typename Body>
void dispatch_form(gt_dtype in, gt_dtype out, bool side_by_side, Body body) {
  if (in == GT_F32)
    return dispatch_direction<float>(side_by_side, body);
  dispatch_half(in, [&](auto zero) {
    if (out == GT_F32)
      dispatch_direction<decltype(zero), float>(side_by_side, body);
    else
      dispatch_direction<decltype(zero)>(side_by_side, body);
  });
}

/* A line as whole aligned vectors, and the few elements before and after them: its ends. */
template <int Along>
struct line_parts {
  int head, ends;
  int64_t vectors;

  /* The line starts `misplaced` elements past the start of some aligned vector. */
  DEVICE line_parts(int64_t misplaced, int64_t length)
      : head((int)min(-misplaced & (Along - 1), length)),
        vectors((uint64_t)(length - head) / Along) {
    ends = (int)(length - vectors * Along);
  }

  DEVICE int64_t position_of_end(int64_t i) const {
    return i < head ? i : i + vectors * Along;
  }
};

#endif
