/* A language model of one tiny attention layer that carries on past errors. */
#ifndef TESTS_ENDURANCE_LEARNER_H
#define TESTS_ENDURANCE_LEARNER_H

#include "gestalt.h"

typedef struct learner {
  gt_layout rows;
  gt_device device;
  int64_t width; /* and the vocabulary: on a GPU, enough for cuBLASLt and the fast attention */
  gt_shape batch;
  gt_model *model;
  gt_tensor tokens;
  gt_layer norm, mix;
  gt_scaler *scaler; /* only with mixed precision */
  gt_optimizer *optimizer;
} learner;

/* Destroy it even if this fails. */
bool learner_create(learner *l, gt_layout rows, bool mixed);
void learner_destroy(const learner *l);
/* A gt_step_function, which trains on two random micro-batches of the shape `batch`. */
gt_tensor learner_train(void *context);
/* The same on a batch of this shape. Gives the loss, or NaN if a call has failed. */
double learner_step(learner *l, int64_t rows, int64_t length);

#endif
