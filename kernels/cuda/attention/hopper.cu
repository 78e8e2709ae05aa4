#include "kernels/cuda/attention/backends.h"

bool hopper_attention(const attention_args *) {
  return false;
}

bool hopper_attention_backward(const attention_backward_args *) {
  return false;
}
