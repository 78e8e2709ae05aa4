/* Fused attention. docs/attention.md has an example of each layout and mask. */
#ifndef GESTALT_ATTENTION_H
#define GESTALT_ATTENTION_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* B is the batch, M the sequence, H the heads and K the head size. Underscores separate the
 * dimensions of a layout that merges some. H2K holds key and value, and H3K query, key and value,
 * interleaved by head. */
typedef enum gt_attention_layout {
  GT_ATTENTION_LAYOUT_DEFAULT = 0,
  GT_BMHK = 1,
  GT_BHMK = 2,
  GT_MBHK = 3,
  GT_B_M_HK = 4,  /* "BM(HK)" */
  GT_M_B_HK = 5,  /* "MB(HK)" */
  GT_B_M_H2K = 6, /* "BM(H2K)" */
  GT_M_B_H2K = 7, /* "MB(H2K)" */
  GT_B_M_H3K = 8, /* "BM(H3K)" */
  GT_M_B_H3K = 9, /* "MB(H3K)" */
  GT_BM_H_K = 10, /* "(BM)HK", packed, as are the rest */
  GT_BM_HK = 11,  /* "(BM)(HK)" */
  GT_BM_H2K = 12, /* "(BM)(H2K)" */
  GT_BM_H3K = 13, /* "(BM)(H3K)" */
} gt_attention_layout;

/* Local. The name is "invalid" for a value outside the enum. An unknown name is an error. */
const char *gt_attention_layout_name(gt_attention_layout layout);
gt_attention_layout gt_attention_layout_parse(const char *name);

/* For query i of Nq and key j of Nk in one sequence. */
typedef enum gt_attention_mask {
  GT_MASK_NONE = 0,
  GT_CAUSAL_FROM_TOP_LEFT = 1,     /* j <= i + offset */
  GT_CAUSAL_FROM_BOTTOM_RIGHT = 2, /* j <= i + Nk - Nq + offset */
} gt_attention_mask;

typedef enum gt_attention_backend {
  GT_ATTENTION_AUTO = 0, /* what GESTALT_ATTENTION names, or else the faster */
  GT_ATTENTION_OWN = 1,
  GT_ATTENTION_CUDNN = 2, /* an error on a GPU where cuDNN cannot serve */
} gt_attention_backend;

typedef struct gt_attention_options {
  size_t size;
  /* The query's default is GT_BMHK. The others default to the layout before them, and the output to
   * the query's, each without its 2 or 3. */
  gt_attention_layout query_layout, key_layout, value_layout, output_layout;
  int64_t head_size; /* K, at most 256: needed if no layout has it as a dimension */

  gt_attention_mask mask;
  int64_t diagonal_offset;
  int64_t window; /* with a causal mask: a query sees at most this many keys, the latest */

  gt_tensor bias; /* broadcasts to [B, H, Mq, Mk], and may be padded beyond Mq and Mk */
  double scale;   /* 1 / sqrt(K) */
  double dropout;

  /* i32 running totals from 0: [B + 1] for packed layouts, which need them, or [B, S + 1] for dense
   * rows that each hold S documents. Tokens past the last total are padding. The keys' starts and
   * longest length default to the queries'. A dense row's longest defaults to the row's length. */
  gt_tensor query_seq_start, key_seq_start;
  int64_t query_max_seq_len, key_max_seq_len;
  /* i32, one for each sequence: only that many of its keys are used. */
  gt_tensor key_seq_len;

  gt_attention_backend backend;
} gt_attention_options;

/* softmax(scale * q k^T + bias) v. The key or the value is GT_NONE where the tensor before it holds
 * it. There may be fewer key heads than query heads, and the value may have a head size of its own.
 * A query that sees no key gives zeros. A split batch or split heads need no communication.
 * @op low @python functional.scaled_dot_product_attention */
gt_tensor gt_attention(gt_tensor query, gt_tensor key, gt_tensor value,
                       const gt_attention_options *options);

GT_END_DECLS
#endif
