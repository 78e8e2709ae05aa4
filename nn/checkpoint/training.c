#include "nn/checkpoint/training.h"

#include "engine/host_sharing.h"
#include "engine/random.h"
#include "gestalt/job.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

/* JSON has no number for these. */
static json_t *real_to_json(double value) {
  if (isfinite(value))
    return json_real(value);
  return json_string(isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

static bool real_from_json(const json_t *stored, double *value) {
  const char *text = json_string_value(stored);
  *value = text ? strtod(text, NULL) : json_number_value(stored);
  return text ? !isfinite(*value) : json_is_number(stored);
}

/* A seed is text, since many parsers cannot hold 64 unsigned bits. */
static json_t *seed_to_json(uint64_t seed) {
  return json_sprintf("%" PRIu64, seed);
}

static bool is_seed(const json_t *stored) {
  const char *text = json_string_value(stored);
  return text && *text && !text[strspn(text, "0123456789")];
}

static uint64_t seed_from_json(const json_t *stored) {
  return strtoull(json_string_value(stored), NULL, 10);
}

static json_t *random_record(void) {
  random_streams *all = checked_calloc((size_t)gt_world_size(), sizeof *all);
  share_among_all(&random_state, all, sizeof *all);
  const uint64_t seed = all[0].stream[STREAM_GLOBAL].seed;
  json_t *draws = json_array();
  json_t *seeds = json_array();
  bool seeds_differ = false;
  for (int rank = 0; rank < gt_world_size(); rank++) {
    json_array_append_new(draws, json_integer((json_int_t)all[rank].stream[STREAM_LOCAL].draws));
    json_array_append_new(seeds, seed_to_json(all[rank].stream[STREAM_LOCAL].seed));
    seeds_differ |= all[rank].stream[STREAM_LOCAL].seed != seed;
  }
  free(all);
  json_t *record = json_pack("{so sI so sO*}", "seed", seed_to_json(seed), "draws",
                             (json_int_t)random_state.stream[STREAM_GLOBAL].draws, "local_draws",
                             draws, "local_seeds", seeds_differ ? seeds : NULL);
  json_decref(seeds);
  return record;
}

/* It hashes values and not their text, so an index may be formatted anew, and its keys sorted. */
static uint64_t hash_of(const json_t *value, uint64_t seed) {
  if (json_is_string(value))
    return XXH3_64bits_withSeed(json_string_value(value), json_string_length(value), seed);
  if (json_is_integer(value))
    return XXH3_64bits_withSeed(&(int64_t){json_integer_value(value)}, sizeof(int64_t), seed);
  if (json_is_real(value))
    return XXH3_64bits_withSeed(&(double){json_real_value(value)}, sizeof(double), seed);
  uint64_t hash = seed;
  for (size_t i = 0; i < json_array_size(value); i++)
    hash = hash_of(json_array_get(value, i), hash);
  const char *key = NULL;
  json_t *member = NULL;
  json_object_foreach((json_t *)value, key, member) {
    hash += hash_of(member, XXH3_64bits_withSeed(key, strlen(key), seed));
  }
  return hash;
}

static json_t *record_checksum(const json_t *variables, const json_t *random) {
  return json_sprintf("%016" PRIx64, hash_of(random, hash_of(variables, 0)));
}

bool training_is_intact(const json_t *record) {
  const json_t *stated = json_object_get(record, "checksum");
  json_t *found =
      record_checksum(json_object_get(record, "variables"), json_object_get(record, "random"));
  const bool intact = !stated || json_equal(stated, found);
  json_decref(found);
  return intact;
}

bool training_find(const json_t *record, const char *name, double *value) {
  return real_from_json(json_object_get(json_object_get(record, "variables"), name), value);
}

json_t *training_record(const variable_list *variables) {
  json_t *values = json_object();
  for (int i = 0; i < variables->count; i++) {
    const variable *v = &variables->items[i];
    json_object_set_new(values, v->name,
                        v->integer ? json_integer(*v->integer) : real_to_json(*v->real));
  }
  json_t *random = random_record();
  return json_pack("{so so so}", "variables", values, "random", random, "checksum",
                   record_checksum(values, random));
}

static bool random_is_valid(const json_t *random) {
  const json_t *seeds = json_object_get(random, "local_seeds");
  const json_t *local = json_object_get(random, "local_draws");
  bool valid = is_seed(json_object_get(random, "seed")) && (!seeds || json_is_array(seeds)) &&
               json_is_integer(json_object_get(random, "draws")) && json_is_array(local);
  for (size_t i = 0; i < json_array_size(local); i++)
    valid &= json_is_integer(json_array_get(local, i));
  for (size_t i = 0; i < json_array_size(seeds); i++)
    valid &= is_seed(json_array_get(seeds, i));
  return valid;
}

bool training_check(const json_t *record, const variable_list *variables, problem *p) {
  if (!random_is_valid(json_object_get(record, "random")))
    return problem_set(p, "it has no valid random state");
  for (int i = 0; i < variables->count; i++) {
    const variable *v = &variables->items[i];
    const json_t *stored = json_object_get(json_object_get(record, "variables"), v->name);
    if (v->integer ? !json_is_integer(stored) : !real_from_json(stored, &(double){0}))
      return problem_set(p, "it has no %s named \"%s\"", v->integer ? "integer" : "real", v->name);
  }
  return true;
}

/* A rank that the saving job did not have starts its local stream afresh. */
void training_restore(const json_t *record, const variable_list *variables) {
  const json_t *random = json_object_get(record, "random");
  const json_t *local = json_array_get(json_object_get(random, "local_draws"), (size_t)gt_rank());
  const json_t *seed = json_array_get(json_object_get(random, "local_seeds"), (size_t)gt_rank());
  gt_manual_seed(seed_from_json(json_object_get(random, "seed")));
  if (seed)
    random_state.stream[STREAM_LOCAL].seed = seed_from_json(seed);
  random_state.stream[STREAM_GLOBAL].draws =
      (uint64_t)json_integer_value(json_object_get(random, "draws"));
  if (local)
    random_state.stream[STREAM_LOCAL].draws = (uint64_t)json_integer_value(local);
  for (int i = 0; i < variables->count; i++) {
    const variable *v = &variables->items[i];
    const json_t *stored = json_object_get(json_object_get(record, "variables"), v->name);
    if (v->integer)
      *v->integer = json_integer_value(stored);
    else
      real_from_json(stored, v->real);
  }
}
