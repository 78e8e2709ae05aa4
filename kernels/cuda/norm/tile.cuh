/* Moving tiles: from memory through a ring in shared memory to registers, and back to memory. */
#ifndef KERNELS_CUDA_NORM_TILE_CUH
#define KERNELS_CUDA_NORM_TILE_CUH

#include "kernels/cuda/norm/plan.cuh"

constexpr int MOST_STAGED_ARRAYS = 3;

DEVICE char *norm_shared() {
  extern __shared__ __align__(VECTOR_BYTES) char shared[];
  return shared;
}

DEVICE unsigned shared_address(const void *pointer) {
  return (unsigned)__cvta_generic_to_shared(pointer);
}

/* The columns that one thread holds: PACKS packs of WIDTH elements, a team's lanes apart. */
template <int PACKS, int WIDTH>
struct thread_columns {
  static constexpr unsigned WHOLE_PACK = (1U << WIDTH) - 1;

  int team, lane;
  int64_t slice_start;
  int slice_width;
  int first, step; /* in the slice; `first` is negative if the row begins within that pack */
  unsigned held;   /* a bit for each element that lies in the slice */

  DEVICE explicit thread_columns(const norm_tiling &tiling) {
    team = (int)threadIdx.x / tiling.lanes;
    lane = (int)threadIdx.x % tiling.lanes;
    step = tiling.lanes * WIDTH;
    const int phase = (int)((blockIdx.y * tiling.teams + team) * (unsigned)tiling.columns % WIDTH);
    const int64_t start = (int64_t)blockIdx.x * PACKS * step - phase;
    slice_start = min(max(start, (int64_t)0), tiling.columns);
    slice_width = (int)(min(start + PACKS * step, tiling.columns) - slice_start);
    first = lane * WIDTH - (blockIdx.x == 0 ? phase : 0);
    held = 0;
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
      const int column = first + p * step;
      const int low = max(-column, 0);
      const int high = min(max(slice_width - column, 0), WIDTH);
      held |= ((1U << high) - 1) >> low << low << p * WIDTH;
    }
  }

  static DEVICE unsigned of_pack(unsigned mask, int p) {
    return mask >> p * WIDTH & WHOLE_PACK;
  }

  /* `slice` is this team's part of a row. Elements outside the mask read as zero. */
  template <typename T, typename C>
  DEVICE void read(const T *slice, unsigned mask, C (&to)[PACKS][WIDTH]) const {
    const bool aligned = is_aligned(slice + first, sizeof(T) * WIDTH);
    packed<T, WIDTH> raw[PACKS];
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
      const T *from = slice + first + p * step;
      raw[p] = {};
      if (aligned && of_pack(mask, p) == WHOLE_PACK) {
        raw[p] = load_packed<WIDTH>(from);
      } else if (of_pack(mask, p)) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
          if (of_pack(mask, p) >> i & 1)
            raw[p].element[i] = from[i];
      }
    }
#pragma unroll
    for (int p = 0; p < PACKS; p++)
      unpack(raw[p], to[p]);
  }

  template <typename T, typename C>
  DEVICE void write(T *slice, unsigned mask, const C (&from)[PACKS][WIDTH]) const {
    const bool aligned = is_aligned(slice + first, sizeof(T) * WIDTH);
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
      T *to = slice + first + p * step;
      const packed<T, WIDTH> raw = pack<T>(from[p]);
      if (aligned && of_pack(mask, p) == WHOLE_PACK) {
        store_packed(to, raw);
      } else if (of_pack(mask, p)) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
          if (of_pack(mask, p) >> i & 1)
            to[i] = raw.element[i];
      }
    }
  }

  /* A weight or bias of any dtype. If there is none, every element is `absent`. */
  template <typename C>
  DEVICE void read_parameter(const void *data, gt_dtype dtype, C absent,
                             C (&to)[PACKS][WIDTH]) const {
    if (!data)
      each([&](int p, int i) { to[p][i] = absent; });
    else if (std::is_same_v<C, double> || dtype == GT_F32)
      read_singly((const C *)data + slice_start, to);
    else if (dtype == GT_F16)
      read_singly((const f16 *)data + slice_start, to);
    else
      read_singly((const bf16 *)data + slice_start, to);
  }

  template <typename T, typename C>
  DEVICE void read_singly(const T *slice, C (&to)[PACKS][WIDTH]) const {
    each([&](int p, int i) {
      to[p][i] = convert<C>(of_pack(held, p) >> i & 1 ? slice[first + p * step + i] : T{});
    });
  }

  template <typename Body>
  static DEVICE void each(Body body) {
#pragma unroll
    for (int p = 0; p < PACKS; p++)
#pragma unroll
      for (int i = 0; i < WIDTH; i++)
        body(p, i);
  }
};

/* An input, and where its tile lies in each stage of the ring. A tile is one run of memory. It is
 * copied from the aligned address at or before it, which is still inside its allocation. */
template <typename T>
struct staged {
  const T *data; /* may be null */
  int offset;

  DEVICE int end(int tile_elements) const {
    return offset + (data ? tile_elements * (int)sizeof(T) + VECTOR_BYTES : 0);
  }

  DEVICE int lead_bytes(int64_t start) const {
    return (int)((uintptr_t)(data + start) % VECTOR_BYTES);
  }

  DEVICE void fetch(char *stage, int64_t start, int count) const {
    if (!data)
      return;
    const char *from = (const char *)(data + start) - lead_bytes(start);
    const unsigned to = shared_address(stage + offset);
    const int bytes = lead_bytes(start) + count * (int)sizeof(T);
#pragma unroll 1
    for (int at = threadIdx.x * VECTOR_BYTES; at < bytes; at += blockDim.x * VECTOR_BYTES)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to + at), "l"(from + at),
                   "r"(min(bytes - at, VECTOR_BYTES))
                   : "memory");
  }
};

/* One team's row of the tile that has arrived. */
struct tile_row {
  const char *stage;
  int64_t tile_start; /* in the arrays */
  int in_tile;
  int64_t index; /* may be past the last row */
  bool exists;

  template <typename T>
  DEVICE const T *in(const staged<T> &input) const {
    return (const T *)(stage + input.offset + input.lead_bytes(tile_start)) + in_tile;
  }

  template <typename T>
  DEVICE T *in(T *output) const {
    return output + tile_start + in_tile;
  }
};

/* Waits until no more than `pending` of this thread's groups of copies are under way. */
template <int MOST = MOST_STAGES - 2>
DEVICE void await_copies(int pending) {
  if (MOST == 0 || pending == MOST)
    asm volatile("cp.async.wait_group %0;" ::"n"(MOST) : "memory");
  else if constexpr (MOST > 0)
    await_copies<MOST - 1>(pending);
}

/* Calls `prepare` while the first tiles are on their way, then `body` for each of the block's
 * tiles while the next are. All threads make every call, with a barrier before each `body`. */
template <typename Columns, typename Prepare, typename Body, typename... Inputs>
DEVICE void for_each_tile(const norm_tiling &tiling, const Columns &mine, Prepare prepare,
                          Body body, const Inputs &...inputs) {
  const int64_t first_row = (int64_t)blockIdx.y * tiling.teams;
  const int row_stride = gridDim.y * tiling.teams;
  const auto start_of = [&](int64_t row) { return row * tiling.columns + mine.slice_start; };
  const auto fetch = [&](int64_t row, int stage) {
    if (row < tiling.rows) {
      const int count = (int)min(tiling.rows - row, (int64_t)tiling.teams) * mine.slice_width;
      (inputs.fetch(norm_shared() + stage * tiling.stage_bytes, start_of(row), count), ...);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };

  int free_stage = 0;
#pragma unroll 1
  for (; free_stage < tiling.stages - 1; free_stage++)
    fetch(first_row + free_stage * row_stride, free_stage);
  prepare();
  for (int64_t row = first_row; row < tiling.rows; row += row_stride) {
    const int stage = free_stage + 1 == tiling.stages ? 0 : free_stage + 1;
    await_copies(tiling.stages - 2);
    __syncthreads();
    fetch(row + (tiling.stages - 1) * row_stride, free_stage);
    body(tile_row{norm_shared() + stage * tiling.stage_bytes, start_of(row),
                  mine.team * mine.slice_width, row + mine.team, row + mine.team < tiling.rows});
    free_stage = stage;
  }
}

#endif
