#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/layout.cuh"
#include "kernels/cuda/reduce/earlier_tiles.cuh"

namespace {

/* A narrower tile would be slow to read, and a wider one has more to tell the others. */
constexpr int VECTORS_ABREAST = 16;

template <typename Form>
using line_sums = several<typename Form::value, Form::ACROSS>;

template <typename Form>
struct scan_problem {
  elements out, in;
  dense_lines lines;
  team by;
  divider blocks_per_tile;
  bool reverse;
  unsigned lookahead; /* in blocks, or 0 */
  tile_board<typename Form::value, Form::ACROSS> board;
};

/* Where this lane's batch lies. Vectors that run along a line are dealt to the lanes in turn, and
 * otherwise a lane takes elements that follow each other. */
template <typename Form>
struct batch_place {
  static constexpr bool DEALT = Form::ALONG > 1;
  unsigned tile;
  int64_t which, line_start, start, left;
  line_parts<Form::ALONG> parts = {0, 0};
  int valid;

  /* The empty statement has it worked out afresh each time, which spares registers in between. */
  DEVICE explicit batch_place(const scan_problem<Form> &p, unsigned block = blockIdx.x) {
    const team by = p.by;
    asm volatile("" : "+r"(block));
    tile = p.blocks_per_tile.quotient(block);
    which = by.line(block - tile * p.blocks_per_tile.divisor);
    line_start = DEALT ? which * p.lines.length : p.lines.start(which * Form::ACROSS);
    parts = {line_start, which < p.board.teams ? p.lines.length : 0};
    const int64_t first =
        ((int64_t)tile * HELD_VECTORS << by.lane_bits) + by.lane() * (DEALT ? 1 : HELD_VECTORS);
    left = max(parts.vectors - first, int64_t{0});
    valid = DEALT ? by.batch_size<HELD_VECTORS>(0, left) : (int)min(left, int64_t{HELD_VECTORS});
    start = line_start + parts.head + (p.reverse ? parts.vectors - 1 - first : first) * step(p);
  }

  static DEVICE int64_t step(const scan_problem<Form> &p) {
    return DEALT ? Form::ALONG : p.lines.inner;
  }

  template <typename T>
  DEVICE cursor in(const scan_problem<Form> &p, const elements &of) const {
    const int bytes = Form::template element_bytes<T>(of);
    const int spacing = DEALT ? p.by.lanes() : 1;
    return {of.data + start * bytes, (p.reverse ? -spacing : spacing) * step(p) * bytes};
  }

  /* One lane scans the elements that come before the first vector, or after the last. */
  DEVICE float scan_end(const scan_problem<Form> &p, bool is_last, float sum) const {
    if (parts.ends == 0 || p.by.lane() != 0 || tile != (is_last ? p.board.tiles - 1 : 0))
      return sum;
    const int count = is_last == p.reverse ? parts.head : parts.ends - parts.head;
    const int64_t first = is_last ? p.lines.length - count : 0;
    const int direction = p.reverse ? -1 : 1;
    int64_t place = line_start + (p.reverse ? p.lines.length - 1 - first : first);
#pragma unroll 1
    for (int i = 0; i < count; i++, place += direction) {
      sum += convert<float>(((const typename Form::in *)p.in.data)[place]);
      ((typename Form::out *)p.out.data)[place] = convert<typename Form::out>(sum);
    }
    return sum;
  }
};

/* Has a later block's tile brought to the cache, so that memory stays busy while blocks wait. */
template <typename Form>
DEVICE void prefetch_later_tile(const scan_problem<Form> &p) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x > 0 || p.lookahead == 0 || blockIdx.x + p.lookahead >= gridDim.x)
    return;
  using In = typename Form::in;
  const batch_place<Form> later(p, blockIdx.x + p.lookahead);
  const int count = (int)min(later.left, int64_t{HELD_VECTORS * TEAM_BLOCK_THREADS}) * Form::ALONG;
  const In *first = (const In *)p.in.data + later.start - (p.reverse ? count - Form::ALONG : 0);
  if (const int bytes = count * (int)sizeof(In) & -VECTOR_BYTES; bytes > 0)
    asm volatile(
        "cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((intptr_t)first & -VECTOR_BYTES),
        "r"(bytes));
#endif
}

/* A block for each tile of some lines, with a batch for each lane. The bound is memory, unless
 * there are so few lines that many of their tiles run at once and wait for each other. */
template <typename Form>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS, Form::ALONG > 1 ? 4 : 3)
    cumsum_kernel(const __grid_constant__ scan_problem<Form> p) {
  using C = typename Form::value;
  constexpr bool dealt = batch_place<Form>::DEALT;
  const team by = p.by;
  await_earlier_kernels();
  if constexpr (dealt)
    prefetch_later_tile(p);
  batch_place<Form> at(p);
  typename Form::held held;
  held.load(p.in, at.template in<typename Form::in>(p, p.in), at.valid);
  several<C, dealt ? HELD_VECTORS : Form::ACROSS> totals = {};
#pragma unroll
  for (int k = 0; k < HELD_VECTORS; k++)
#pragma unroll
    for (int j = 0; j < Form::WIDTH; j++)
      totals.of[dealt ? k : j] += held.at(k, j);
  held.forget_values();
  C leading = 0;
  if constexpr (dealt) {
    leading = at.scan_end(p, false, 0);
    totals.of[0] += leading;
  }
  auto before = by.scan(totals);
  at = batch_place<Form>(p);
  if constexpr (dealt) {
    before.of[0] += leading;
    line_sums<Form> total = {};
    line_sums<Form> carry = {};
#pragma unroll
    for (int k = 0; k < HELD_VECTORS; k++) {
      before.of[k] += total.of[0];
      total.of[0] += totals.of[k];
    }
    p.board.exchange(by, at.which, at.tile, total, carry);
    at = batch_place<Form>(p);
    at.scan_end(p, true, carry.of[0] + total.of[0]);
    for (C &sum : before.of)
      sum += carry.of[0];
  } else {
    p.board.exchange(by, at.which, at.tile, totals, before);
    at = batch_place<Form>(p);
  }

  line_sums<Form> running = {};
  using Out = typename Form::out;
  held.template store<Out>(p.out, at.template in<Out>(p, p.out), at.valid,
                           [&](int k, auto &values) {
                             const auto accumulate = [&](int i) {
                               const int j = i % Form::ACROSS;
                               running.of[j] += values[i];
                               values[i] = running.of[j] + before.of[dealt ? k : j];
                             };
                             if (dealt)
                               running = {};
                             if (dealt && p.reverse)
                               for (int i = Form::WIDTH - 1; i >= 0; i--)
                                 accumulate(i);
                             else
                               for (int i = 0; i < Form::WIDTH; i++)
                                 accumulate(i);
                           });
}

template <typename Form>
void launch(const cumsum_args *args) {
  const dense_lines lines(args->in);
  const int64_t teams = lines.count / Form::ACROSS;
  const int64_t vectors = lines.length / Form::ALONG;
  const team by = team_for(teams, vectors, HELD_VECTORS, lines.inner > 1,
                           Form::ACROSS > 1 ? VECTORS_ABREAST : WARP_THREADS);
  const auto tiles = (unsigned)max64(ceil_div(vectors, HELD_VECTORS * by.lanes()), 1);
  tile_board<typename Form::value, Form::ACROSS> board = {nullptr, teams, tiles};
  const workspace memory(board.bytes());
  if (!memory)
    return;
  board.records = memory.data<typename decltype(board)::record>();
  if (tiles > 1)
    cudaMemsetAsync(board.records, 0, board.bytes(), gpu.stream);
  enqueue(cumsum_kernel<Form>, {by.blocks(teams) * tiles, TEAM_BLOCK_THREADS},
          scan_problem<Form>{elements_of(args->out), elements_of(args->in), lines, by,
                             divider_for(by.blocks(teams)), args->reverse,
                             tiles > 1 ? (unsigned)gpu.multiprocessors : 0U, board});
}

/* An array that is not aligned goes by way of a copy. That is faster than single elements, and
 * leaves the order of the additions to the shape alone. */
void scan_in_vectors(const cumsum_args *args) {
  array in = *args->in;
  array out = *args->out;
  const bool copies_in = !is_aligned(in.data);
  const bool copies_out = !is_aligned(out.data);
  const workspace spare_in(copies_in ? array_bytes(&in) : 0);
  const workspace spare_out(copies_out ? array_bytes(&out) : 0);
  if (!spare_in || !spare_out)
    return;
  in.data = copies_in ? spare_in.data() : in.data;
  out.data = copies_out ? spare_out.data() : out.data;
  if (copies_in)
    array_copy(&in, args->in);
  const cumsum_args aligned = {&out, &in, args->reverse};
  dispatch_form(in.dtype, out.dtype, in.shape.dims[2] > 1,
                [&](auto form) { launch<decltype(form)>(&aligned); });
  if (copies_out)
    array_copy(args->out, &out);
}

} // namespace

void cuda_cumsum(const cumsum_args *args) {
  if (array_count(args->in) == 0)
    return;
  if (has_vector_lines(args->in, args->out))
    return scan_in_vectors(args);
  dispatch_compute(dtype_compute(args->in->dtype),
                   [&](auto zero) { launch<scalar_form<decltype(zero)>>(args); });
}
