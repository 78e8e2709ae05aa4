/* How the grouped products are cut into tiles, which only the device can count. */
#ifndef KERNELS_CUDA_EXPERTS_TILES_CUH
#define KERNELS_CUDA_EXPERTS_TILES_CUH

#include "kernels/cuda/common/common.cuh"
#include "kernels/grouped.h"

/* Either product, as out = a b for each group. The groups are the rows of `a` and of `out`, or
 * `over_terms` the rows of both factors, with `a` to be transposed and a matrix of `out` for each.
 */
struct grouped_job {
  array out, a, b;
  const int32_t *a_picks, *b_picks;
  row_groups groups;
  bool over_terms, zeros_rest, accumulate;

  int64_t columns() const {
    return out.shape.dims[out.shape.ndim - 1];
  }

  int64_t most_tiles_down(int tile_rows) const {
    return over_terms ? groups.groups * ceil_div(out.shape.dims[1], tile_rows)
                      : groups.rows / tile_rows + groups.groups + 2;
  }
};

struct group_tile {
  int group;       /* -1 for rows that are in none */
  int begin, size; /* of the group, among the rows */
  int row, column; /* in tiles, within the group's result */
};

/* The rows fall into segments: those before the groups, each group's, and those after. */
struct tile_table {
  /* Tiles go down a band this high before they go across, so that what they share stays in L2. */
  static constexpr int BAND_TILES = 8;

  int *starts, *tiles_before; /* [segments + 1]: in rows, and in tiles down */
  uint32_t *drawn;            /* a counter that starts at 0 */
  int segments, across;

  template <typename Number>
  DEVICE Number count() const {
    return (Number)tiles_before[segments] * across;
  }

  template <typename Number>
  DEVICE group_tile at(Number number) const {
    const int down = (int)(number / across);
    int s = 0;
    for (int high = segments - 1; s < high;) {
      const int middle = s + (high - s + 1) / 2;
      if (tiles_before[middle] <= down)
        s = middle;
      else
        high = middle - 1;
    }
    const int band = tiles_before[s] + (down - tiles_before[s]) / BAND_TILES * BAND_TILES;
    const int height = min(BAND_TILES, tiles_before[s + 1] - band);
    const Number within = number - (Number)band * across;
    return {s == segments - 1 ? -1 : s - 1, starts[s], starts[s + 1] - starts[s],
            band - tiles_before[s] + (int)(within % height), (int)(within / height)};
  }
};

static inline size_t tile_table_bytes(const grouped_job &job) {
  return (2 * (job.groups.groups + 3) + 1) * sizeof(int);
}

/* Launches the kernel that checks the groups' ends and fills in the table, in that much memory. */
tile_table make_tile_table(const grouped_job &job, int tile_rows, int tile_columns, void *memory);

/* Gives false, having launched no product, if it does not serve this job or this GPU. */
bool run_grouped_on_hopper(const grouped_job &job);

#endif
