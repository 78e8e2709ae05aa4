/* A tensor's shards as a grid. One dimension runs across, and the other split ones run down. */
#include "engine/handle.h"
#include "gestalt/job.h"
#include "gestalt/show.h"
#include "nn/show/page.h"
#include "runtime/error.h"

#include <inttypes.h>
#include <stdlib.h>

/* A longer side of the grid, or list of ranks, shows its start, a gap and its end. */
enum { MOST_CELLS = 8, MOST_LISTED = 4, GAP = -1 };

/* Mesh axes, whose coordinates make one number with the first as its highest digit. */
typedef struct axis_list {
  int axes[GT_MAX_MESH_AXES], count;
  int size;
} axis_list;

typedef struct cell {
  label ranks, slice;
  int first_rank;
  bool is_gap, is_empty;
} cell;

typedef struct grid {
  label title;
  const char *note;
  int rows, columns, width; /* the last in characters, of the widest text in a cell */
  cell cells[MOST_CELLS][MOST_CELLS];
} grid;

static void add_axes(axis_list *list, const gt_layout *layout, gt_sbp sbp) {
  for (int axis = 0; axis < placement_axes(layout->placement); axis++)
    if (layout->sbp[axis] == sbp) {
      list->axes[list->count++] = axis;
      list->size *= axis_size(layout->placement, axis);
    }
}

static int move_to(gt_placement placement, int member, const axis_list *list, int index) {
  for (int i = list->count - 1; i >= 0; i--) {
    const int size = axis_size(placement, list->axes[i]);
    member = member_along(placement, member, list->axes[i], index % size);
    index /= size;
  }
  return member;
}

static int shown_count(int size, int most) {
  return size < most ? size : most;
}

static int shown_index(int place, int size, int most) {
  if (size <= most || place < most - 2)
    return place;
  return place == most - 1 ? size - 1 : GAP;
}

/* Commas part the ranks that hold copies, and a plus joins those whose parts add up. */
static label ranks_text(const gt_layout *layout, int member) {
  const gt_placement placement = layout->placement;
  axis_list copies = {.size = 1};
  axis_list terms = {.size = 1};
  add_axes(&copies, layout, GT_B);
  add_axes(&terms, layout, GT_P);
  label text = {""};
  label_append(&text, "rank%s ", copies.size * terms.size > 1 ? "s" : "");
  for (int c = 0; c < shown_count(copies.size, MOST_LISTED); c++) {
    const int copy = shown_index(c, copies.size, MOST_LISTED);
    label_append(&text, "%s%s", c ? ", " : "", copy == GAP ? "..." : "");
    for (int t = 0; copy != GAP && t < shown_count(terms.size, MOST_LISTED); t++) {
      const int term = shown_index(t, terms.size, MOST_LISTED);
      label_append(&text, "%s%s", t ? "+" : "", term == GAP ? "..." : "");
      if (term != GAP)
        label_append(&text, "%d",
                     placement->ranks[move_to(placement, move_to(placement, member, &copies, copy),
                                              &terms, term)]);
    }
  }
  return text;
}

static cell describe_shard(const gt_shape *shape, const gt_layout *layout, int member) {
  const box shard = shard_box(shape, layout, member);
  cell c = {ranks_text(layout, member),
            {"["},
            layout->placement->ranks[member],
            .is_empty = shape_count(&shard.shape) == 0};
  if (layout->placement->local)
    c = (cell){{"this rank"}, c.slice, .is_empty = c.is_empty};
  for (int d = 0; d < shape->ndim; d++)
    label_append(&c.slice, "%s%" PRId64 ":%" PRId64, d ? ", " : "", shard.offset[d],
                 shard.offset[d] + shard.shape.dims[d]);
  label_append(&c.slice, "]%s", c.is_empty ? " empty" : "");
  return c;
}

/* The last split dimension, unless it is the only one and there are later ones to run across. */
static int64_t dimension_across(const gt_shape *shape, const gt_layout *layout) {
  int64_t last = 0;
  int splits = 0;
  for (int64_t d = 0; d < shape->ndim; d++)
    if (layout_shards(layout, d) > 1) {
      last = d;
      splits++;
    }
  return splits > 1 ? last : shape->ndim - 1;
}

static void fill_grid(grid *g, const global *value) {
  const gt_layout *layout = &value->layout;
  const int64_t across_dim = dimension_across(&value->shape, layout);
  axis_list down = {.size = 1};
  axis_list across = {.size = 1};
  for (int d = 0; d < value->shape.ndim; d++)
    add_axes(d == across_dim ? &across : &down, layout, GT_S(d));
  g->rows = shown_count(down.size, MOST_CELLS);
  g->columns = shown_count(across.size, MOST_CELLS);
  for (int r = 0; r < g->rows; r++)
    for (int c = 0; c < g->columns; c++) {
      const int row = shown_index(r, down.size, MOST_CELLS);
      const int column = shown_index(c, across.size, MOST_CELLS);
      cell *here = &g->cells[r][c];
      *here = (cell){{"..."}, .is_gap = true};
      if (row != GAP && column != GAP)
        *here = describe_shard(
            &value->shape, layout,
            move_to(layout->placement, move_to(layout->placement, 0, &down, row), &across, column));
      g->width = (int)max64(
          g->width, max64((int64_t)strlen(here->ranks.text), (int64_t)strlen(here->slice.text)));
    }
  g->note = layout_has(layout, GT_P) ? "The parts on ranks that + joins add up to the value." : "";
  label_append(&g->title, "%s %s %s", shape_text(&value->shape).text,
               gt_dtype_name(value->local.dtype), layout_text(layout).text);
}

static void write_rule(FILE *page, const grid *g) {
  const int span = g->width + 3;
  for (int at = 0; at <= g->columns * span; at++)
    fputc(at % span ? '-' : '+', page);
}

static void write_text(FILE *page, const grid *g) {
  fprintf(page, "%s\n", g->title.text);
  for (int r = 0; r < g->rows; r++) {
    write_rule(page, g);
    for (int line = 0; line < 2; line++) {
      fputs("\n|", page);
      for (const cell *c = g->cells[r]; c < g->cells[r] + g->columns; c++)
        fprintf(page, " %-*s |", g->width, line ? c->slice.text : c->ranks.text);
    }
    fputc('\n', page);
  }
  write_rule(page, g);
  fprintf(page, "%s%s", *g->note ? "\n" : "", g->note);
}

/* In pixels. No text has a character that XML would need escaped. */
enum { MARGIN = 12, LINE = 20, CHARACTER = 8, LEAST_WIDTH = 320, LEAST_HEIGHT = 128 };

static void write_svg_cell(FILE *page, const cell *c, int x, int y, int width, int height) {
  static const char *const COLOURS[] = {"#a6cee3", "#fdbf6f", "#b2df8a", "#fb9a99",
                                        "#cab2d6", "#ffed6f", "#8dd3c7", "#fccde5"};
  const int count = sizeof COLOURS / sizeof *COLOURS;
  const char *colour = COLOURS[(c->first_rank + c->first_rank / count) % count];
  fprintf(page,
          "<rect x='%d' y='%d' width='%d' height='%d' fill='%s' stroke='#444'/>\n"
          "<text x='%d' y='%d' text-anchor='middle' font-weight='bold'>%s</text>\n"
          "<text x='%d' y='%d' text-anchor='middle'>%s</text>\n",
          x, y, width, height, c->is_gap || c->is_empty ? "#f4f4f4" : colour, x + width / 2,
          y + height / 2 - 4, c->ranks.text, x + width / 2, y + height / 2 + 14, c->slice.text);
}

static void write_svg(FILE *page, const grid *g) {
  const int width = (int)max64(CHARACTER * g->width + 2 * MARGIN, LEAST_WIDTH / g->columns);
  const int height = (int)max64(2 * LINE + MARGIN, LEAST_HEIGHT / g->rows);
  const int top = MARGIN + LINE;
  const int bottom = top + g->rows * height + (*g->note ? LINE : 0);
  const int64_t longest = max64((int64_t)strlen(g->title.text), (int64_t)strlen(g->note));
  const int whole = 2 * MARGIN + (int)max64((int64_t)g->columns * width, CHARACTER * longest);
  fprintf(page,
          "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
          "font-family='monospace' font-size='13' fill='#111'>\n"
          "<rect width='100%%' height='100%%' fill='white'/>\n<text x='%d' y='%d'>%s</text>\n",
          whole, bottom + MARGIN, whole, bottom + MARGIN, MARGIN, top - LINE / 2, g->title.text);
  for (int r = 0; r < g->rows; r++)
    for (int c = 0; c < g->columns; c++)
      write_svg_cell(page, &g->cells[r][c], MARGIN + c * width, top + r * height, width, height);
  if (*g->note)
    fprintf(page, "<text x='%d' y='%d'>%s</text>\n", MARGIN, bottom, g->note);
  fputs("</svg>\n", page);
}

static const char *draw(const char *caller, gt_tensor t, gt_drawing_format format) {
  const tensor *found = handle_resolve(caller, t);
  if (!found)
    return NULL;
  if (format != GT_DRAWING_TEXT && format != GT_DRAWING_SVG) {
    gt_fail("%s: %d is not a format. Use GT_DRAWING_TEXT or GT_DRAWING_SVG", caller, format);
    return NULL;
  }
  grid *g = checked_calloc(1, sizeof *g);
  fill_grid(g, &found->value);
  FILE *page = page_begin();
  (format == GT_DRAWING_SVG ? write_svg : write_text)(page, g);
  free(g);
  return page_end(page);
}

const char *gt_draw_layout(gt_tensor t, gt_drawing_format format) {
  return draw("gt_draw_layout", t, format);
}

bool gt_show_layout(gt_tensor t) {
  const char *text = draw("gt_show_layout", t, GT_DRAWING_TEXT);
  if (text)
    gt_report("%s", text);
  return text != NULL;
}
