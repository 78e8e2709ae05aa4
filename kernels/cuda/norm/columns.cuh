/* The columns that one thread of a norm holds, and moving them to and from its registers. */
#ifndef KERNELS_CUDA_NORM_COLUMNS_CUH
#define KERNELS_CUDA_NORM_COLUMNS_CUH

#include "kernels/cuda/norm/plan.cuh"

/* PACKS packs of WIDTH elements, a team's lanes apart. A mask has a bit for each element. */
template <int PACKS, int WIDTH>
struct thread_columns {
  static constexpr int ELEMENTS = PACKS * WIDTH;
  static constexpr unsigned WHOLE_PACK = (1U << WIDTH) - 1;
  static constexpr unsigned EVERY_ELEMENT = ~0U >> (32 - ELEMENTS);

  int team, lane;
  int64_t slice_start;
  int slice_width;
  int first, step; /* in the slice; `first` is negative if the row begins within that pack */
  unsigned held;   /* the elements that lie in the slice */
  unsigned whole;  /* those of them that make up whole packs */

  DEVICE explicit thread_columns(const norm_tiling &tiling) {
    team = (int)threadIdx.x / tiling.lanes;
    lane = (int)threadIdx.x % tiling.lanes;
    step = tiling.lanes * WIDTH;
    const int phase = (int)((blockIdx.y * tiling.teams + team) * (unsigned)tiling.columns % WIDTH);
    const int64_t start = (int64_t)blockIdx.x * PACKS * step - phase;
    slice_start = min(max(start, (int64_t)0), tiling.columns);
    slice_width = (int)(min(start + PACKS * step, tiling.columns) - slice_start);
    first = lane * WIDTH - (blockIdx.x == 0 ? phase : 0);
    held = whole = 0;
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
      const int column = first + p * step;
      const int low = max(-column, 0);
      const int high = min(max(slice_width - column, 0), WIDTH);
      const unsigned mask = ((1U << high) - 1) >> low << low;
      held |= mask << p * WIDTH;
      whole |= (mask == WHOLE_PACK ? mask : 0) << p * WIDTH;
    }
  }

  template <typename Body>
  static DEVICE void each(Body body) {
#pragma unroll
    for (int p = 0; p < PACKS; p++)
#pragma unroll
      for (int i = 0; i < WIDTH; i++)
        body(p, i);
  }

  static DEVICE bool has(unsigned mask, int p, int i) {
    return mask & 1U << (p * WIDTH + i);
  }

  /* Calls `body` for the elements in the mask. Few packs have any, so the
   * empty statement keeps the branch that skips the others. */
  template <typename Body>
  static DEVICE void each_marked(unsigned mask, Body body) {
    if (__builtin_expect(mask == 0, 1))
      return;
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
      if (__builtin_expect((mask & WHOLE_PACK << p * WIDTH) == 0, 1))
        continue;
      unsigned bits = mask;
      asm volatile("" : "+r"(bits));
#pragma unroll
      for (int i = 0; i < WIDTH; i++)
        if (has(bits, p, i))
          body(p, i);
    }
  }

  template <typename... Values>
  static DEVICE void zero_outside(unsigned mask, Values &...values) {
    each_marked(mask ^ EVERY_ELEMENT, [&](int p, int i) { ((values[p][i] = 0), ...); });
  }

  /* Calls `use` with the place and value of each element. `from` is this thread's first pack in the
   * ring, where it may read beyond its row. */
  template <typename T, typename Use>
  DEVICE void read(const T *from, Use use) const {
    using C = compute_type<T>;
    if (__builtin_expect(is_aligned(from, sizeof(T) * WIDTH), 1)) {
      C values[WIDTH];
      each([&](int p, int i) {
        if (i == 0)
          load_vector(from + p * step, values);
        use(p, i, values[i]);
      });
    } else {
      each([&](int p, int i) { use(p, i, convert<C>(from[p * step + i])); });
    }
  }

  template <typename T, typename C>
  DEVICE void write(T *to, unsigned mask, const C (&from)[PACKS][WIDTH]) const {
    const unsigned vectors = is_aligned(to, sizeof(T) * WIDTH) ? mask & whole : 0;
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
      const packed<T, WIDTH> raw = pack<T>(from[p]);
      if (has(vectors, p, 0))
        store_packed(to + p * step, raw);
    }
    each_marked(mask ^ vectors, [&](int p, int i) { to[p * step + i] = convert<T>(from[p][i]); });
  }

  /* A weight or bias of any dtype. If there is none, every element is `absent`. */
  template <typename C>
  DEVICE void read_parameter(const void *data, gt_dtype dtype, C absent,
                             C (&to)[PACKS][WIDTH]) const {
    const auto read_from = [&](const auto *columns) {
      const auto *from = columns + slice_start + first;
      packed<std::decay_t<decltype(*from)>, WIDTH> raw[PACKS] = {};
      const unsigned vectors = is_aligned(from, alignof(decltype(raw))) ? whole : 0;
#pragma unroll
      for (int p = 0; p < PACKS; p++)
        if (has(vectors, p, 0))
          raw[p] = load_packed<WIDTH>(from + p * step);
      each_marked(held ^ vectors, [&](int p, int i) { raw[p].element[i] = from[p * step + i]; });
      each([&](int p, int i) { to[p][i] = convert<C>(raw[p].element[i]); });
    };
    if (!data)
      each([&](int p, int i) { to[p][i] = absent; });
    else if (std::is_same_v<C, double> || dtype == GT_F32)
      read_from((const C *)data);
    else if (dtype == GT_F16)
      read_from((const f16 *)data);
    else
      read_from((const bf16 *)data);
  }
};

#endif
