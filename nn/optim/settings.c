/* Each parameter's settings. They live on the device, so that a graph's replays follow them. */
#include "engine/graph/graph.h"
#include "engine/graph/step_log.h"
#include "engine/launch.h"
#include "gestalt/creation.h"
#include "nn/optim/optimizer.h"
#include "runtime/error.h"
#include "runtime/options.h"

/* A value is in [0, limit), unless the limit is one of these. A switch is 0 or 1. */
enum { SWITCH = 0, ANY_FINITE = -1 };

typedef struct named_setting {
  const char *name;
  size_t column;
  double limit;
  const char *owners;   /* the optimisers that have it, or NULL for all */
  bool is_read_by_host; /* so a graph keeps its value */
} named_setting;

static const named_setting SETTINGS[] = {
    {"lr_factor", SETTING(lr_factor), INFINITY, NULL},
    {"weight_decay", SETTING(weight_decay), INFINITY, NULL},
    {"decoupled", SETTING(decoupled), SWITCH, "adamw sgd"},
    {"maximize", SETTING(maximize), SWITCH, "adamw sgd"},
    {"momentum", SETTING(momentum), 1, "sgd muon"},
    {"dampening", SETTING(dampening), INFINITY, "sgd"},
    {"nesterov", SETTING(nesterov), SWITCH, "sgd muon"},
    {"beta1", SETTING(beta1), 1, "adamw"},
    {"beta2", SETTING(beta2), 1, "adamw"},
    {"epsilon", SETTING(epsilon), INFINITY, "adamw muon"},
    {"amsgrad", SETTING(amsgrad), SWITCH, "adamw"},
    {"bias_correction", SETTING(bias_correction), SWITCH, "adamw"},
    {"ns_steps", SETTING(ns_steps), 100, "muon", true},
    {"ns_a", SETTING(ns_a), ANY_FINITE, "muon", true},
    {"ns_b", SETTING(ns_b), ANY_FINITE, "muon", true},
    {"ns_c", SETTING(ns_c), ANY_FINITE, "muon", true},
    {"ns_bf16", SETTING(ns_bf16), SWITCH, "muon", true},
    {"match_adamw", SETTING(match_adamw), SWITCH, "muon", true},
};

static double *value_in(const update_settings *settings, int setting) {
  return (double *)settings + setting;
}

array settings_column(const char *caller, const update_state *first, int count, int setting) {
  /* handle_use makes a graph that is being captured hold on to the table. */
  const array *table = &handle_use(caller, first->table)->value.local;
  const array rows = array_slice(table, 0, first->row, count, 1);
  return array_slice(&rows, 1, setting, 1, 1);
}

gt_tensor settings_table(const char *caller, const update_settings *settings, int count,
                         gt_device device) {
  const update_state first = {
      .table = gt_retain(gt_zeros(GT_SHAPE(count, SETTING_COUNT), GT_F64, GT_LOCAL(device)))};
  bool done = !gt_is_null(first.table) && tensor_fix_address(handle_peek(first.table));
  for (int s = 0; done && s < SETTING_COUNT; s++) {
    const array column = settings_column(caller, &first, count, s);
    done = *value_in(settings, s) == 0 || launch_fill("settings", &column, *value_in(settings, s));
  }
  if (!done)
    handle_disown(first.table);
  return done ? first.table : FAILED;
}

tensor *settings_element(const char *caller, const update_state *state, int setting) {
  const array column = settings_column(caller, state, 1, setting);
  global element = global_share(&handle_peek(state->table)->value);
  element.shape = GT_SCALAR;
  element.local = array_dense(column.data, GT_F64, column.device, &GT_SCALAR);
  return tensor_create(&element);
}

static const named_setting *find_setting(const char *caller, const gt_optimizer *optimizer,
                                         const char *name) {
  label known = {""};
  for (size_t i = 0; i < sizeof SETTINGS / sizeof *SETTINGS; i++) {
    if (SETTINGS[i].owners && !strstr(SETTINGS[i].owners, optimizer->name))
      continue;
    if (name && !strcmp(SETTINGS[i].name, name))
      return &SETTINGS[i];
    label_append(&known, "%s%s", i ? ", " : "", SETTINGS[i].name);
  }
  gt_fail("%s: %s has no setting \"%s\". It has %s", caller, optimizer->name, name ? name : "",
          known.text);
  return NULL;
}

static bool value_check(const char *caller, const named_setting *setting, double value) {
  if (setting->limit == ANY_FINITE)
    return isfinite(value) ||
           gt_fail("%s: %s must be finite, not %g", caller, setting->name, value);
  if (setting->limit != SWITCH)
    return option_in_range(caller, setting->name, value, setting->limit);
  return value == 0 || value == 1 ||
         gt_fail("%s: %s must be 0 or 1, not %g", caller, setting->name, value);
}

static bool members_check(const char *caller, const gt_optimizer *optimizer,
                          const gt_tensor *parameters, int count) {
  if (count < 0 || (count > 0 && !parameters))
    return gt_fail("%s: there is no list of %d parameters", caller, count);
  for (int i = 0; i < count; i++) {
    const tensor *t = handle_resolve(caller, parameters[i]);
    if (!t)
      return false;
    if (optimizer_find(optimizer, t) < 0)
      return gt_fail("%s: parameter %d, %s, is not one of this optimiser's", caller, i,
                     global_text(&t->value).text);
  }
  return true;
}

/* Without a list, it takes the optimiser's first `count`. Neighbours in a table share a launch. */
static bool write_setting(const char *caller, gt_optimizer *optimizer, const gt_tensor *parameters,
                          int count, const named_setting *named, double value) {
  const int setting = (int)named->column;
  const update_state *first = NULL;
  int length = 0;
  bool done = true;
  bool changes_step = false;
  for (int i = 0; i <= count; i++) {
    update_state *state = NULL;
    if (i < count) {
      state = &optimizer
                   ->states[parameters ? optimizer_find(optimizer, handle_peek(parameters[i])) : i];
      if (*value_in(&state->settings, setting) == value)
        continue;
      const int before = optimizer_moments_needed(optimizer, &state->settings);
      *value_in(&state->settings, setting) = value;
      changes_step |=
          named->is_read_by_host || optimizer_moments_needed(optimizer, &state->settings) > before;
    }
    if (first && (state != first + length || !state || state->row == 0)) {
      const array column = settings_column(caller, first, length, setting);
      done = done && launch_fill("settings", &column, value);
      first = NULL;
    }
    length = first ? length + 1 : 1;
    first = first ? first : state;
  }
  if (changes_step)
    graphs_restart_if_used(handle_peek(optimizer->lr));
  return done;
}

bool gt_optimizer_set(gt_optimizer *optimizer, const gt_tensor *parameters, int count,
                      const char *name, double value) {
  const char *caller = "gt_optimizer_set";
  if (!optimizer_check(caller, optimizer) || !step_allows(caller) ||
      !members_check(caller, optimizer, parameters, count))
    return false;
  const named_setting *setting = find_setting(caller, optimizer, name);
  if (!setting || !value_check(caller, setting, value))
    return false;
  if (!parameters)
    *value_in(&optimizer->defaults, (int)setting->column) = value;
  return write_setting(caller, optimizer, parameters, parameters ? count : optimizer->list.count,
                       setting, value);
}

bool gt_optimizer_group(gt_optimizer *optimizer, const gt_tensor *parameters, int count,
                        const gt_group_options *options) {
  const char *caller = "gt_optimizer_group";
  gt_group_options chosen;
  return optimizer_check(caller, optimizer) && step_allows(caller) &&
         options_read(caller, &chosen, sizeof chosen, options) &&
         option_in_range(caller, "lr_factor", chosen.lr_factor, INFINITY) &&
         option_in_range(caller, "weight_decay", chosen.weight_decay, INFINITY) &&
         members_check(caller, optimizer, parameters, count) &&
         write_setting(caller, optimizer, parameters, count,
                       find_setting(caller, optimizer, "lr_factor"),
                       option_or(chosen.lr_factor, 1)) &&
         write_setting(caller, optimizer, parameters, count,
                       find_setting(caller, optimizer, "weight_decay"),
                       option_or(chosen.weight_decay, optimizer->defaults.weight_decay));
}
