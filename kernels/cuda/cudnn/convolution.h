/* Convolution on cuDNN, where it has an engine. */
#ifndef KERNELS_CUDA_CUDNN_CONVOLUTION_H
#define KERNELS_CUDA_CUDNN_CONVOLUTION_H

#include "kernels/convolution.h"

/* Gives false, having done nothing, if there is no engine. */
bool cudnn_convolution(const convolution_args *args);
/* Gives the arguments without the gradients that it has dealt with. */
convolution_backward_args cudnn_convolution_backward(const convolution_backward_args *args);

#endif
