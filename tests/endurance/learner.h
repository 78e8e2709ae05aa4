/* A language model of one tiny attention layer, on the CPU, that carries on past errors. */
#ifndef TESTS_ENDURANCE_LEARNER_H
#define TESTS_ENDURANCE_LEARNER_H

#include "gestalt.h"

typedef struct learner {
  gt_layout rows;
  gt_model *model;
  gt_tensor tokens;
  gt_layer norm, mix;
  gt_scaler *scaler; /* only with mixed precision */
  gt_optimizer *optimizer;
} learner;

/* Destroy it even if this fails. */
bool learner_create(learner *l, gt_layout rows, bool mixed);
void learner_destroy(const learner *l);
/* Trains on a random batch in two micro-batches. Gives the loss, or NaN if a call has failed. */
double learner_step(const learner *l, int64_t rows, int64_t length);

#endif
