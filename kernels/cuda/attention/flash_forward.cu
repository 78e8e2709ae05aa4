/* FlashAttention-2, forward. A block holds a tile of queries, each warp its own rows, and walks the
 * keys that they see. A tile of values arrives while the scores are computed, and the next keys
 * while the values are weighted. Bound by the tensor cores. */
#include "kernels/cuda/attention/flash.cuh"

using namespace flash;

namespace {

/* Each of four warps has M blocks of queries. Two halve the reads of keys from shared memory. */
template <int WIDTH_, bool VERSATILE_, int M_ = (VERSATILE_ || WIDTH_ == 256 ? 1 : 2),
          int KEYS_ = 64, int RESIDENT_ = (WIDTH_ == 64 ? 3 : 2)>
struct tiling {
  static constexpr int WIDTH = WIDTH_, M = M_, KEYS = KEYS_, RESIDENT = RESIDENT_;
  static constexpr bool VERSATILE = VERSATILE_;
  static constexpr int WARPS = 4;
  static constexpr int THREADS = WARPS * WARP_THREADS;
  static constexpr int QUERIES = WARPS * M * BLOCK;
  static constexpr int SHARED_BYTES = (QUERIES + 2 * KEYS) * WIDTH * HALF_BYTES;
  static_assert(SHARED_BYTES <= LEAST_SHARED_BYTES);
};

/* The online softmax of a warp's rows. A row's weights are 2^(rate * (score - shift)). The shift
 * follows the largest score only once a weight would pass 2^SLACK, which f16 still holds, so most
 * tiles need neither a reduction across lanes nor a rescaling of the output. */
template <int M>
struct online_softmax {
  static constexpr float SLACK = 6;
  float shift[M][2];
  float total[M][2]; /* of this lane's weights */

  DEVICE online_softmax() {
#pragma unroll
    for (int i = 0; i < 2 * M; i++) {
      shift[i / 2][i % 2] = -INFINITY;
      total[i / 2][i % 2] = 0;
    }
  }

  template <int N, int CHUNKS>
  DEVICE void follow(const float (&scores)[M][N][4], float (&out)[M][CHUNKS][4], float rate) {
    float most[M][2];
    memcpy(most, shift, sizeof most);
    for_each_sum(scores, [&](int m, int n, int e) {
      most[m][e / 2] = fmaxf(most[m][e / 2], scores[m][n][e]);
    });
    bool outgrown = false;
#pragma unroll
    for (int i = 0; i < 2 * M; i++)
      outgrown |= (most[i / 2][i % 2] - shift[i / 2][i % 2]) * rate > SLACK;
    if (!__any_sync(ALL_LANES, outgrown))
      return;
    float decay[M][2];
#pragma unroll
    for (int i = 0; i < 2 * M; i++) {
      const int m = i / 2;
      const int h = i % 2;
      const float next = warp_reduce(most[m][h], larger{}, ROW_LANES);
      decay[m][h] = next == -INFINITY ? 1 : power_of_two((shift[m][h] - next) * rate);
      shift[m][h] = next;
      total[m][h] *= decay[m][h];
    }
    for_each_sum(out, [&](int m, int n, int e) { out[m][n][e] *= decay[m][e / 2]; });
  }

  /* A bias may be so large that only the difference from the shift can be multiplied. */
  template <bool SUBTRACT_FIRST, int N>
  DEVICE void weigh(float (&scores)[M][N][4], float rate) {
    for_each_sum(scores, [&](int m, int n, int e) {
      const float base = shift[m][e / 2] == -INFINITY ? 0 : shift[m][e / 2];
      float &score = scores[m][n][e];
      score =
          power_of_two(SUBTRACT_FIRST ? (score - base) * rate : fmaf(score, rate, -base * rate));
      total[m][e / 2] += score;
    });
  }
};

template <typename T, typename Tiling>
__global__ __launch_bounds__(Tiling::THREADS, Tiling::RESIDENT) void flash_forward(
    const __grid_constant__ attention_call call, const tile_schedule schedule) {
  constexpr int WIDTH = Tiling::WIDTH, M = Tiling::M, THREADS = Tiling::THREADS;
  constexpr int QUERIES = Tiling::QUERIES, KEYS = Tiling::KEYS, WARP_QUERIES = M * BLOCK;
  extern __shared__ __align__(128) char shared[];
  const shared_tile<WIDTH> query_tile = {shared};
  const shared_tile<WIDTH> key_tile = query_tile.from_row(QUERIES);
  const shared_tile<WIDTH> value_tile = key_tile.from_row(KEYS);

  const block_place place = place_of_block(schedule, blockIdx.x);
  const sequence_tile tile =
      tile_in_slot<TILED_QUERIES, QUERIES>(call.table, place.row, schedule.slots - 1 - place.lane);
  const sequence &s = tile.of;
  if (tile.first >= s.queries)
    return;
  const int queries = (int)min(s.queries - tile.first, (int64_t)QUERIES);
  const int64_t first_query = s.first_query + tile.first;
  const token_range seen = keys_seen_by(&s, tile.first, tile.first + queries);
  const int64_t first_key = s.first_key + seen.begin;
  const int keys = (int)(seen.end - seen.begin);
  const char *key = call.key.at(place.row, first_key, place.head / call.group);
  const char *value = call.value.at(place.row, first_key, place.head / call.group);
  if (keys > 0) {
    const char *query = call.query.at(place.row, first_query, place.head);
    query_tile.template load<QUERIES, THREADS>(call.query, query, 0, queries);
    key_tile.template load<KEYS, THREADS>(call.key, key, 0, keys);
  }

  /* From here on, rows count from the warp's first query and columns from the first key seen. */
  const int warp_row = warp() * WARP_QUERIES;
  const int rows = queries - warp_row;
  const int lower = (int)(tile.first + s.lower - seen.begin) + warp_row;
  const int upper = (int)(tile.first + s.upper - seen.begin) + warp_row;
  const float scale = Tiling::VERSATILE ? 1 : (float)call.scale;
  const float rate = scale * (float)LOG2_E;
  const T *bias = (const T *)call.bias.data + bias_origin(call.bias, tile, place.row, place.head) +
                  (tile.first + warp_row) * call.bias.stride[2] + seen.begin * call.bias.stride[3];
  dropout_seed seeds[M][2];
  const bool drops = Tiling::VERSATILE && call.dropout.threshold;
#pragma unroll
  for (int i = 0; i < 2 * M; i++)
    if (drops)
      seeds[i / 2][i % 2] = query_seed(call, place.row, place.head,
                                       first_query + warp_row + sum_row(i / 2, i % 2 * 2));

  float out[M][WIDTH / CHUNK][4] = {};
  online_softmax<M> softmax;
  for (int column = 0; column < keys; column += KEYS) {
    const int columns = keys - column;
    const bool active = rows > 0 && column < upper + WARP_QUERIES && column + KEYS > lower;
    await_copies();
    value_tile.template load<KEYS, THREADS>(call.value, value, 0, columns);
    key += KEYS * call.key.token_stride;
    value += KEYS * call.value.token_stride;
    float scores[M][KEYS / CHUNK][4] = {};
    if (active)
      add_dots<T>(scores, query_tile.from_row(warp_row), key_tile);
    await_copies();
    if (columns > KEYS)
      key_tile.template load<KEYS, THREADS>(call.key, key, 0, columns - KEYS);
    if (!active)
      continue;

    if constexpr (Tiling::VERSATILE)
      scale_and_bias<T>(scores, call,
                        {bias + column * call.bias.stride[3], call.bias.stride[2],
                         call.bias.stride[3], rows, columns});
    if (columns < KEYS || column + KEYS - 1 > upper || column < lower + WARP_QUERIES - 1)
      mask_band(scores, lower - column, upper - column, WARP_QUERIES, columns);
    softmax.follow(scores, out, rate);
    softmax.template weigh<Tiling::VERSATILE>(scores, rate);
    if (drops)
      for_each_sum(scores, [&](int m, int n, int e) {
        const uint32_t token = (uint32_t)first_key + column + sum_column(n, e);
        if (!seed_keeps_key(call.dropout.threshold, seeds[m][e / 2], token))
          scores[m][n][e] = 0;
      });
    uint32_t weights[M][KEYS / BLOCK][4];
    round_to_operand<T>(weights, scores);
    add_weighted<T>(out, weights, value_tile, 0);
  }

  float *lse = (float *)call.lse + call.query_number(place.row, place.head, first_query + warp_row);
  float factor[M][2];
#pragma unroll
  for (int i = 0; i < 2 * M; i++) {
    const float total = warp_reduce(softmax.total[i / 2][i % 2], plus{}, ROW_LANES);
    const int row = sum_row(i / 2, i % 2 * 2);
    factor[i / 2][i % 2] = total == 0 ? 0 : __fdividef(drops ? (float)call.dropout.gain : 1, total);
    if (row < rows && lane() % ROW_LANES == 0) {
      const float shift = softmax.shift[i / 2][i % 2] * scale;
      const float rounded = shift + logf(total);
      lse[row] = rounded;
      if (Tiling::VERSATILE && call.correction)
        ((float *)call.correction)[lse + row - (float *)call.lse] =
            total == 0 ? 1 : expf(rounded - shift) / total;
    }
  }
  query_tile.from_row(warp_row).template put<T>(out, 0,
                                                [&](int m, int e) { return factor[m][e / 2]; });
  __syncthreads();
  query_tile.template store<QUERIES, THREADS>(
      call.out, call.out.at(place.row, first_query, place.head), queries);
}

template <typename T, typename Tiling>
void launch(const attention_call &call) {
  launch_tiles<Tiling>(flash_forward<T, Tiling>, call,
                       tile_schedule_of(call, TILED_QUERIES, Tiling::QUERIES));
}

} // namespace

bool flash_attention(const attention_args *args) {
  const attention_call call = attention_call_of(args);
  if (!serves(call))
    return false;
  dispatch_width(call, [&](auto zero, auto width) {
    using T = decltype(zero);
    needs_versatile(call) ? launch<T, tiling<width(), true>>(call)
                          : launch<T, tiling<width(), false>>(call);
  });
  return true;
}
