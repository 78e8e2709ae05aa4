/* Following an element through views. A fused kernel walks one space of indices, and each array
 * that it touches has coordinates that are affine functions of those indices. */
#ifndef FUSION_COORDINATES_H
#define FUSION_COORDINATES_H

#include "fusion/recipe.h"
#include "kernels/fused.h"

typedef struct coordinates {
  affine along[GT_MAX_DIMS]; /* zero past the array's dimensions */
} coordinates;

/* A view that merges dimensions can be followed only if the space has them apart. Where cutting one
 * of its dimensions in two would bring that about, the functions below say so here, and fail. */
typedef struct index_space {
  gt_shape shape;
  int64_t cut_dim, cut_size; /* the size of the inner part, or 0 if no cut would help */
} index_space;

/* Makes that cut. False if there is none, or no room for it. */
bool space_cut(index_space *space);
/* The row-major position within the dimensions from `first` on. */
affine space_position(const index_space *space, int64_t first);
int64_t affine_largest(const index_space *space, const affine *f);
/* Whether it gives each number below `count` exactly once. */
bool affine_is_onto(const index_space *space, const affine *f, int64_t count);

/* Sets the coordinates along dimensions [first, ndim) from a row-major position within those. */
bool coordinates_from_position(index_space *space, affine position, const gt_shape *shape,
                               int64_t first, coordinates *at);
/* Where an operand's element lies in its storage. */
affine coordinates_to_element(const recipe_operand *o, const coordinates *at);
/* The coordinates of an operand's element in the dense array of `shape` that it is a view of. */
bool coordinates_through_view(index_space *space, const recipe_operand *o, const coordinates *at,
                              const gt_shape *shape, coordinates *inner);

/* Merges the neighbouring dimensions that every access and test of a program steps through evenly.
 */
void program_coalesce(fused_args *program);

#endif
