/* The kin of gt_matmul, and distances. What sums over a dimension takes floats, and has the
 * layouts of the matrix products that it becomes. */
#ifndef GESTALT_PRODUCTS_H
#define GESTALT_PRODUCTS_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* The sum of products that `equation` describes, such as "bij,bjk->bik", as torch.einsum. It takes
 * up to 12 tensors, and multiplies them from left to right.
 * @op low @python gestalt.einsum */
gt_tensor gt_einsum(const char *equation, const gt_tensor *tensors, int count);
/* Sums the products of `a` and `b` over pairs of dimensions. The result has the other dimensions
 * of `a`, and then those of `b`. Here an empty list means no dimensions.
 * @op low @python gestalt.tensordot */
gt_tensor gt_tensordot(gt_tensor a, gt_tensor b, gt_dims a_dims, gt_dims b_dims);
/* For `a` [..., I], `b` [..., J] and `weight` [O, I, J], the sum over I and J of their product,
 * plus `bias` [O], which may be GT_NONE.
 * @op low @python functional.bilinear(input1, input2, weight, bias=None) */
gt_tensor gt_bilinear(gt_tensor a, gt_tensor b, gt_tensor weight, gt_tensor bias);

/* Each gives `beta * x` plus `alpha` times a product, to whose shape `x` must broadcast. If `beta`
 * is 0, even a NaN in `x` is ignored. */

/* The product is that of gt_matmul.
 * @op low @python Tensor.addmm */
gt_tensor gt_addmm(gt_tensor x, gt_tensor a, gt_tensor b, double beta, double alpha);
/* The product is the sum of those of a batch: `a` is [B, M, K] and `b` is [B, K, N].
 * @op low @python Tensor.addbmm */
gt_tensor gt_addbmm(gt_tensor x, gt_tensor a, gt_tensor b, double beta, double alpha);
/* The product is that of gt_outer.
 * @op follow @python Tensor.addr */
gt_tensor gt_addr(gt_tensor x, gt_tensor a, gt_tensor b, double beta, double alpha);

/* The Kronecker product, which has a copy of `b` for each element of `a`, times that element. Each
 * has at most 4 dimensions.
 * @op follow @python kron(input, other) */
gt_tensor gt_kron(gt_tensor a, gt_tensor b);
/* The cross product of the vectors of length 3 that lie along `dim`. The other dimensions
 * broadcast.
 * @op follow @python linalg.cross */
gt_tensor gt_cross(gt_tensor a, gt_tensor b, int64_t dim);
/* The sum of the main diagonal of a matrix. Integers and bool give i64.
 * @op full @python trace(input) */
gt_tensor gt_trace(gt_tensor x);

/* The distances [..., P, R], in the norm of that `order`, between the rows of `a` [..., P, M] and
 * of `b` [..., R, M]. With `by_product` the order 2 uses a matrix product, which is faster and
 * takes less memory, but loses the digits of a distance that is short beside the rows.
 * @op full @python gestalt.cdist */
gt_tensor gt_cdist(gt_tensor a, gt_tensor b, double order, bool by_product);
/* `x` over its norm of that `order` along `dims`, or over `least` if that is more.
 * @op full @python functional.normalize(input, p=2.0, dim=1, eps=1e-12) */
gt_tensor gt_normalize(gt_tensor x, double order, gt_dims dims, double least);
/* The cosine of the angle between `a` and `b` along `dim`. Each length counts as at least `least`.
 * @op full @python functional.cosine_similarity(x1, x2, dim=1, eps=1e-8) */
gt_tensor gt_cosine_similarity(gt_tensor a, gt_tensor b, int64_t dim, double least);
/* `x` with each of its slices along `dim` scaled down, if need be, to a norm of `most`.
 * @op full @python renorm(input, p, dim, maxnorm) @inplace */
gt_tensor gt_renorm(gt_tensor x, double order, int64_t dim, double most);

GT_END_DECLS
#endif
