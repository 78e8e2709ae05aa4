/* FlashAttention-2, backward. A block holds a tile of keys and values, each warp its own rows, and
 * walks the queries that see them, in every head of the group. Scores are recomputed with keys as
 * rows, so the probabilities and their gradient feed dvalue and dkey from registers. Only dquery
 * needs the gradient of every warp: it goes through shared memory, and is multiplied a step later,
 * which leaves one barrier a step. Bound by reads of shared memory and by the tensor cores.
 *
 * Blocks add to f32 sums for dquery with atomics. For determinism, a few blocks take turns at the
 * tiles of each head, and each has sums of its own. */
#include "kernels/cuda/attention/flash_backward_sums.cuh"

using namespace flash;

namespace {

/* Each warp has M blocks of keys. At the greatest width two warps have the same keys, and half the
 * channels each, since one has too few registers. */
template <int WIDTH_, bool VERSATILE_, int WARPS_, int M_, int QUERIES_, int RESIDENT_>
struct tiling {
  static constexpr int WIDTH = WIDTH_, WARPS = WARPS_, M = M_, QUERIES = QUERIES_;
  static constexpr int RESIDENT = RESIDENT_;
  static constexpr bool VERSATILE = VERSATILE_;
  static constexpr int THREADS = WARPS * WARP_THREADS;
  static constexpr int KEY_WARPS = WIDTH == 256 ? WARPS / 2 : WARPS;
  static constexpr int KEYS = KEY_WARPS * M * BLOCK;
  static constexpr int WARP_CHUNKS = WIDTH / CHUNK * KEY_WARPS / WARPS;
  static constexpr int PASS = QUERIES < 64 / M ? QUERIES : 64 / M; /* queries in registers */

  /* What a step needs. The next step's arrives meanwhile. */
  struct stage {
    char query[QUERIES * WIDTH * HALF_BYTES], dout[QUERIES * WIDTH * HALF_BYTES];
    /* Blocks of 16 by 16, as four 8 by 8 matrices that ldmatrix transposes into a left operand. */
    uint32_t dscores[KEYS / BLOCK][QUERIES / BLOCK][4][WARP_THREADS];
    float2 statistics[QUERIES];
    dropout_seed seeds[QUERIES];
  };
  struct memory {
    char key[KEYS * WIDTH * HALF_BYTES], value[KEYS * WIDTH * HALF_BYTES];
    stage stages[2];
  };
  static constexpr int SHARED_BYTES = sizeof(memory);
  static_assert(!VERSATILE || SHARED_BYTES <= LEAST_SHARED_BYTES);
};

template <int WIDTH>
using plain_tiling = std::conditional_t<WIDTH == 64, tiling<WIDTH, false, 4, 2, 64, 2>,
                                        tiling<WIDTH, false, 8, 1, 8192 / WIDTH, 1>>;

template <int WIDTH>
using versatile_tiling = tiling<WIDTH, true, 4, 1, WIDTH == 256 ? 16 : 32, 2>;

/* A tile of queries in the walk: its head within the group, and its first query among those that
 * see the block's keys. */
struct step {
  int head, first;
};

/* One block's work on one tile of keys. */
template <typename T, typename Tiling>
struct key_walk {
  static constexpr int WIDTH = Tiling::WIDTH, M = Tiling::M, THREADS = Tiling::THREADS;
  static constexpr int KEYS = Tiling::KEYS, QUERIES = Tiling::QUERIES, PASS = Tiling::PASS;
  static constexpr int WARP_KEYS = M * BLOCK;
  using tile_type = shared_tile<WIDTH>;
  using stage = typename Tiling::stage;
  using scores_type = float[M][PASS / CHUNK][4];

  const attention_call &call;
  const backward_memory &memory;
  typename Tiling::memory &shared;
  const block_place place;
  const sequence_tile tile;
  const int keys = (int)clamp64(tile.of.keys - tile.first, 0, KEYS);
  const token_range seeing = queries_seeing(&tile.of, tile.first, tile.first + keys);
  const int queries = (int)(seeing.end - seeing.begin);
  const int64_t first_head = place.head * call.group;
  const int first_query = (int)(tile.of.first_query + seeing.begin);
  const int64_t first_number = call.query_number(place.row, first_head, first_query);
  const char *const first_of_query = call.query.at(place.row, first_query, first_head);
  const char *const first_of_dout = call.dout.at(place.row, first_query, first_head);
  /* Rows count from the warp's first key, and columns from the first query that sees any. */
  const int warp_index = warp();
  const int warp_row = warp_index % Tiling::KEY_WARPS * WARP_KEYS;
  const int first_chunk =
      Tiling::KEY_WARPS == Tiling::WARPS ? 0 : warp_index / Tiling::KEY_WARPS * Tiling::WARP_CHUNKS;
  const int rows = keys - warp_row;
  const int lower = (int)(tile.first - tile.of.upper - seeing.begin) + warp_row;
  const int upper = (int)(tile.first - tile.of.lower - seeing.begin) + warp_row;
  const bool drops = Tiling::VERSATILE && call.dropout.threshold;
  float dkey[M][Tiling::WARP_CHUNKS][4] = {};
  float dvalue[M][Tiling::WARP_CHUNKS][4] = {};

  DEVICE void load_keys(char *to, const token_view &view) const {
    const token_range seen = keys_seen_by(&tile.of, 0, tile.of.queries);
    tile_type{to}.template load<KEYS, THREADS>(
        view, view.at(place.row, tile.of.first_key + tile.first, place.head),
        (int)(seen.begin - tile.first), (int)(seen.end - tile.first));
  }

  /* Queries past the end are zeros with zero statistics, and so add nothing. */
  DEVICE void load_queries(stage &to, step at) const {
    const int count = queries - at.first;
    const auto load = [&](char *data, const token_view &view, const char *first) {
      first += at.head * view.head_stride + at.first * (int64_t)(int)view.token_stride;
      tile_type{data}.template load<QUERIES, THREADS>(view, first, 0, count);
    };
    load(to.query, call.query, first_of_query);
    load(to.dout, call.dout, first_of_dout);
    const int i = threadIdx.x;
    if (i >= QUERIES)
      return;
    copy_async<sizeof(float2)>(&to.statistics[i], memory.statistics + number_of(at) + i, i < count);
    if (drops)
      to.seeds[i] = query_seed(call, place.row, first_head + at.head, first_query + at.first + i);
  }

  DEVICE int64_t number_of(step at) const {
    return first_number + at.head * call.table.queries + at.first;
  }

  template <typename Element>
  DEVICE bias_tile<Element> part_of(const bias_view &bias, int head, int column) const {
    const int64_t offset = bias_origin(bias, tile, place.row, first_head + head) +
                           (seeing.begin + column) * bias.stride[2] +
                           (tile.first + warp_row) * bias.stride[3];
    return {(Element *)bias.data + offset, bias.stride[3], bias.stride[2], rows, queries - column};
  }

  DEVICE void find_probabilities(scores_type &scores, stage &from, step at, int pass) const {
    const int column = at.first + pass;
    add_dots<T>(scores, tile_type{shared.key}.from_row(warp_row),
                tile_type{from.query}.from_row(pass));
    if constexpr (Tiling::VERSATILE)
      scale_and_bias<T>(scores, call, part_of<const T>(call.bias, at.head, column));
    if (rows < WARP_KEYS || column + PASS - 1 > upper || column < lower + WARP_KEYS - 1)
      mask_band(scores, lower - column, upper - column, rows, PASS);
    const float rate = (float)call.scale * (float)LOG2_E;
    for_each_sum(scores, [&](int m, int n, int e) {
      const float lse = from.statistics[pass + sum_column(n, e)].x;
      float &score = scores[m][n][e];
      score = power_of_two(Tiling::VERSATILE ? (score - lse) * (float)LOG2_E
                                             : fmaf(score, rate, -lse * (float)LOG2_E));
    });
  }

  /* Adds PASS queries to dkey and dvalue, and gives the gradient of their scores. */
  DEVICE void add_pass(uint32_t (&rounded)[M][PASS / BLOCK][4], stage &from, step at, int pass) {
    const tile_type dout = tile_type{from.dout}.from_row(pass);
    scores_type weights = {};
    scores_type dscores = {};
    find_probabilities(weights, from, at, pass);
    add_dots<T>(dscores, tile_type{shared.value}.from_row(warp_row), dout);
    const auto delta = [&](int n, int e) { return from.statistics[pass + sum_column(n, e)].y; };
    if (drops) {
      const uint32_t first_key = (uint32_t)(tile.of.first_key + tile.first) + warp_row;
      const float gain = (float)call.dropout.gain;
      for_each_sum(weights, [&](int m, int n, int e) {
        const bool kept = seed_keeps_key(
            call.dropout.threshold, from.seeds[pass + sum_column(n, e)], first_key + sum_row(m, e));
        dscores[m][n][e] = weights[m][n][e] * ((kept ? dscores[m][n][e] * gain : 0) - delta(n, e));
        weights[m][n][e] = kept ? weights[m][n][e] : 0;
      });
    } else {
      for_each_sum(weights, [&](int m, int n, int e) {
        dscores[m][n][e] = weights[m][n][e] * (dscores[m][n][e] - delta(n, e));
      });
    }
    if (Tiling::VERSATILE && call.dbias.data && first_chunk == 0)
      part_of<float>(call.dbias, at.head, at.first + pass)
          .for_each(dscores, [](float dscore, float *to) { atomicAdd(to, dscore); });
    round_to_operand<T>(rounded, weights);
    add_weighted<T>(dvalue, rounded, dout, first_chunk);
    round_to_operand<T>(rounded, dscores);
    add_weighted<T>(dkey, rounded, tile_type{from.query}.from_row(pass), first_chunk);
  }

  DEVICE void add_step(stage &from, step at) {
#pragma unroll 1
    for (int pass = 0; pass < QUERIES; pass += PASS) {
      const int column = at.first + pass;
      uint32_t dscores[M][PASS / BLOCK][4] = {};
      if (rows > 0 && column < min(upper + WARP_KEYS, queries) && column + PASS > lower)
        add_pass(dscores, from, at, pass);
#pragma unroll
      for (int i = 0; i < M * (PASS / BLOCK) * 4; i++) {
        const int m = i / 4 % M;
        const int n = i / 4 / M;
        const int transposed = i % 2 * 2 + i / 2 % 2;
        if (first_chunk == 0)
          from.dscores[warp_row / BLOCK + m][pass / BLOCK + n][transposed][lane()] =
              dscores[m][n][i % 4];
      }
    }
  }

  /* dquery += dscores key. The warps divide the queries and the channels among them. */
  DEVICE void add_dquery(const stage &from, step at) const {
    constexpr int BLOCKS = QUERIES > BLOCK ? 2 : 1;
    constexpr int QUERY_WARPS = QUERIES / BLOCK / BLOCKS;
    constexpr int CHUNKS = WIDTH / CHUNK * QUERY_WARPS / Tiling::WARPS;
    const int first_block = warp_index % QUERY_WARPS * BLOCKS;
    const int chunk = warp_index / QUERY_WARPS * CHUNKS;
    float sums[BLOCKS][CHUNKS][4] = {};
#pragma unroll
    for (int k = 0; k < KEYS / BLOCK; k++) {
      uint32_t dscores[BLOCKS][1][4];
#pragma unroll
      for (int m = 0; m < BLOCKS; m++)
        load_matrices<true>(dscores[m][0],
                            (const uint4 *)from.dscores[k][first_block + m] + lane());
      add_weighted<T>(sums, dscores, tile_type{shared.key}.from_row(k * BLOCK), chunk);
    }
    const int64_t copy = memory.copies > 1 ? place.lane * call.query_count() : 0;
    float *to =
        memory.dquery + (copy + number_of(at) + first_block * BLOCK) * WIDTH + chunk * CHUNK;
    for_each_sum(sums, [&](int m, int n, int e) {
      if (n % 2 == 0 && e % 2 == 0 && first_block * BLOCK + sum_row(m, e) < queries - at.first)
        add_to_dquery(to + sum_row(m, e) * WIDTH + n * CHUNK,
                      {sums[m][n][e], sums[m][n][e + 1], sums[m][n + 1][e], sums[m][n + 1][e + 1]});
    });
  }

  DEVICE step after(step at) const {
    return at.first + QUERIES < queries ? step{at.head, at.first + QUERIES} : step{at.head + 1, 0};
  }

  DEVICE void walk() {
    load_keys(shared.key, call.key);
    load_keys(shared.value, call.value);
    step previous = {-1};
    step current = {};
    load_queries(shared.stages[0], current);
    for (int parity = 0; previous.head < call.group; parity ^= 1) {
      await_copies();
      const step next = after(current);
      if (next.head < call.group)
        load_queries(shared.stages[parity ^ 1], next);
      if (previous.head >= 0)
        add_dquery(shared.stages[parity ^ 1], previous);
      if (current.head < call.group)
        add_step(shared.stages[parity], current);
      previous = current;
      current = next;
    }
  }

  DEVICE void run() {
    if (queries > 0)
      walk();
    const float scale = (float)call.scale;
    const float gain = drops ? (float)call.dropout.gain : 1;
    const tile_type key = {shared.key};
    const tile_type value = {shared.value};
    __syncthreads();
    key.from_row(warp_row).template put<T>(dkey, first_chunk, [&](int, int) { return scale; });
    value.from_row(warp_row).template put<T>(dvalue, first_chunk, [&](int, int) { return gain; });
    __syncthreads();
    const int64_t token = tile.of.first_key + tile.first;
    const int slots = (int)(tile.of.key_slots - tile.first);
    key.template store<KEYS, THREADS>(call.dkey, call.dkey.at(place.row, token, place.head), slots);
    value.template store<KEYS, THREADS>(call.dvalue, call.dvalue.at(place.row, token, place.head),
                                        slots);
    __syncthreads();
  }
};

template <typename T, typename Tiling>
__global__ __launch_bounds__(Tiling::THREADS, Tiling::RESIDENT) void flash_backward(
    const __grid_constant__ attention_call call, const tile_schedule schedule,
    const __grid_constant__ backward_memory memory) {
  extern __shared__ __align__(128) char shared[];
  const block_place place = place_of_block(schedule, blockIdx.x);
  for (int slot = (int)place.lane; slot < schedule.slots; slot += (int)schedule.lanes) {
    const sequence_tile tile = tile_in_slot<TILED_KEYS, Tiling::KEYS>(call.table, place.row, slot);
    if (tile.first < tile.of.key_slots)
      key_walk<T, Tiling>{call, memory, *(typename Tiling::memory *)shared, place, tile}.run();
  }
}

template <typename T, typename Tiling>
void launch(const attention_call &call) {
  constexpr int ENOUGH_BLOCKS = 512;
  constexpr int MOST_COPIES = 8;
  tile_schedule schedule = tile_schedule_of(call, TILED_KEYS, Tiling::KEYS);
  int copies = 1;
  if (settings.deterministic) {
    const int64_t wanted = ceil_div(ENOUGH_BLOCKS, schedule.rows * schedule.heads);
    schedule.lanes = copies = (int)min64(min64(wanted, MOST_COPIES), schedule.slots);
  }
  const int64_t channels = call.query_count() * Tiling::WIDTH;
  const workspace space((size_t)(copies * channels + 2 * call.query_count()) * sizeof(float));
  if (!space)
    return;
  float *sums = space.data<float>();
  const backward_memory memory = {(float2 *)(sums + copies * channels), sums, copies};
  prepare_sums(call, memory, Tiling::WIDTH);
  launch_tiles<Tiling>(flash_backward<T, Tiling>, call, schedule, memory);
  finish_sums(call, memory, Tiling::WIDTH);
}

/* Whether several scores add to one element of the bias's gradient, in no fixed order. */
bool shares_dbias(const attention_call &call) {
  const bias_view &dbias = call.dbias;
  const int64_t counts[] = {dbias.by_sequence ? call.table.sequences : call.rows, call.heads,
                            call.table.queries};
  bool shares = dbias.by_sequence && call.rows > 1;
  for (int d = 0; d < 3; d++)
    shares |= dbias.stride[d] == 0 && counts[d] > 1;
  return dbias.data && shares;
}

} // namespace

bool flash_attention_backward(const attention_backward_args *args) {
  const attention_call call = attention_call_of(args);
  if (!serves(call) || (settings.deterministic && shares_dbias(call)))
    return false;
  dispatch_width(call, [&](auto zero, auto width) {
    using T = decltype(zero);
    using plain = plain_tiling<width()>;
    if (needs_versatile(call) || plain::SHARED_BYTES > gpu.shared_bytes_per_block)
      launch<T, versatile_tiling<width()>>(call);
    else
      launch<T, plain>(call);
  });
  return true;
}
