/* What a checkpoint keeps in its index: the random state and the program's numbers. */
#ifndef NN_CHECKPOINT_TRAINING_H
#define NN_CHECKPOINT_TRAINING_H

#include "nn/checkpoint/format/format.h"

/* One of the two pointers is set. */
typedef struct variable {
  char *name;
  int64_t *integer;
  double *real;
} variable;

typedef LIST(variable) variable_list;

/* Collective. */
json_t *training_record(const variable_list *variables);
/* Whether a record matches its checksum, if it has one. */
bool training_is_intact(const json_t *record);
/* Gives false if the record has no such variable. */
bool training_find(const json_t *record, const char *name, double *value);
/* Whether a record has the random state and every variable. */
bool training_check(const json_t *record, const variable_list *variables, problem *p);
/* Sets them from a record that has been checked. */
void training_restore(const json_t *record, const variable_list *variables);

#endif
