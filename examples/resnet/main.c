/* Trains a ResNet on a folder of images, measures its accuracy on one, or classifies an image. */
#include "examples/common/job.h"
#include "examples/common/progress.h"
#include "examples/resnet/classify.h"
#include "examples/resnet/dataset.h"
#include "examples/resnet/network.h"
#include "examples/resnet/trainer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct program {
  flags flags;
  dataset data;
  resnet *net;
  gt_image_loader *training, *held_out;
} program;

/* Scores add up on the device, so that only showing them waits for it. A zeroed one is empty. */
typedef struct tally {
  gt_tensor sums;
  int64_t images;
} tally;

typedef struct summary {
  int64_t images;
  double loss, accuracy;
} summary;

static gt_tensor part_of(gt_tensor score, int which) {
  return gt_slice(score, 0, which, which + 1, 1);
}

static void tally_add(tally *t, gt_tensor score, int64_t images) {
  score = gt_cast(score, GT_F64);
  gt_tensor parts[] = {gt_mul(part_of(score, SCORE_LOSS), gt_scalar((double)images)),
                       part_of(score, SCORE_CORRECT)};
  gt_tensor sums = gt_concat(parts, 2, 0);
  sums = gt_retain(t->images ? gt_add(t->sums, sums) : sums);
  gt_release(t->sums);
  *t = (tally){sums, t->images + images};
}

/* Empties it. */
static summary tally_read(tally *t) {
  double sums[2] = {0};
  gt_to_host(t->sums, GT_F64, sums, sizeof sums);
  gt_release(t->sums);
  summary s = {t->images, sums[SCORE_LOSS] / (double)t->images,
               sums[SCORE_CORRECT] / (double)t->images};
  *t = (tally){0};
  return s;
}

static void evaluate(const program *s) {
  const common_flags *f = &s->flags.common;
  tally t = {0};
  for (bool done = false; !done;) {
    gt_scope scope = gt_scope_begin();
    gt_image_batch batch = gt_image_loader_next(s->held_out);
    if (gt_size(batch.labels, 0) > 0)
      tally_add(&t, evaluate_batch(s->net, &s->flags, batch), gt_size(batch.labels, 0));
    done = batch.ends_epoch;
    gt_scope_end(scope);
  }
  if (!t.images)
    gt_fail("every image to evaluate on in %s was skipped. Mend the files", s->flags.images);
  summary result = tally_read(&t);
  if (!results_are_real())
    return;
  if (!isfinite(result.loss))
    gt_fail("the loss of the evaluation is %g, so the weights have diverged", result.loss);
  say(f, "evaluation: loss %.4f, accuracy %.2f%% on %" PRId64 " images", result.loss,
      100 * result.accuracy, result.images);
  if (f->json && s->flags.evaluate)
    gt_report("{\"images\": %" PRId64 ", \"loss\": %.17g, \"accuracy\": %.17g}", result.images,
              result.loss, result.accuracy);
}

/* Batch norm needs two values of each channel, and the network shrinks a side 32 times. */
static int64_t least_batch(const program *s) {
  return s->flags.size > 32 ? 1 : 2;
}

/* Passes over a batch that is too small. If that ended an epoch, the next is said to. */
static gt_image_batch next_batch(const program *s) {
  int64_t limit =
      gt_image_loader_position(s->training) + 2 * gt_image_folder_count(s->data.training);
  gt_image_batch batch = gt_image_loader_next(s->training);
  while (gt_size(batch.labels, 0) < least_batch(s)) {
    if (gt_image_loader_position(s->training) >= limit)
      gt_fail("every batch of %s is too small once files are skipped. Mend them", s->flags.images);
    bool ended_epoch = batch.ends_epoch;
    batch = gt_image_loader_next(s->training);
    batch.ends_epoch |= ended_epoch;
  }
  return batch;
}

static void show_progress(progress *p, int64_t epoch, tally *since) {
  char results[96];
  progress_read_loss(p);
  const summary result = tally_read(since);
  snprintf(results, sizeof results, "epoch %" PRId64 "  loss %.4f  accuracy %5.1f%%", epoch + 1,
           result.loss, 100 * result.accuracy);
  report_line(&p->report, results, (double)result.images, "images");
}

/* `position` is the checkpoint's. The held-out images are evaluated after each epoch but the last.
 */
static void take_steps(const program *s, trainer *t, progress *p, int64_t *position) {
  const common_flags *f = p->flags;
  tally since = {0};
  while (progress_next(p)) {
    gt_scope scope = gt_scope_begin();
    gt_image_batch batch = next_batch(s);
    *position = gt_image_loader_position(s->training);
    gt_optimizer_set_lr(t->optimizer, learning_rate(f, p->step));
    gt_tensor score = trainer_step(t, batch);
    progress_note_loss(p, part_of(score, SCORE_LOSS));
    tally_add(&since, score, gt_size(batch.labels, 0));
    gt_scope_end(scope);

    if (f->json)
      report_json(&p->report, progress_read_loss(p));
    const bool evaluates =
        s->held_out && ((batch.ends_epoch && p->step < f->steps) || progress_validates(p));
    if (evaluates || report_is_due(&p->report))
      show_progress(p, batch.epoch, &since);
    if (evaluates) {
      evaluate(s);
      report_skip_time(&p->report);
    }
  }
  gt_release(since.sums);
}

/* Gives false if the training stopped before its end. */
static bool train(program *s) {
  common_flags *f = &s->flags.common;
  int64_t count = gt_image_folder_count(s->data.training);
  f->batch = f->batch < count ? f->batch : count;
  if ((count - 1) % f->batch + 1 < least_batch(s))
    gt_fail("an epoch of %" PRId64 " images would end on a batch of one image, too few for batch "
            "norm at this size. Change --batch, or make --size more than 32",
            count);
  if (!f->steps)
    f->steps = s->flags.epochs * ((count + f->batch - 1) / f->batch);
  say(f, "training resnet%d on %" PRId64 " images of %" PRId64 " classes: %s, dp %d, autocast %s",
      s->net->config.depth, count, s->data.classes, gt_device_name(f->device), gt_world_size(),
      precision_name(f));
  dataset_name_classes(&s->data, &s->flags);

  trainer t = trainer_create(s->net, &s->flags);
  progress p;
  progress_begin(&p, f, s->net->model, t.optimizer);
  bookmark mark = bookmark_at_start(&s->data);
  if (p.checkpoint) {
    gt_checkpoint_add_integer(p.checkpoint, "data_seed", &f->seed);
    gt_checkpoint_add_integer(p.checkpoint, "data_position", &mark.position);
    gt_checkpoint_add_integer(p.checkpoint, "data_images", &mark.images);
    gt_checkpoint_add_integer(p.checkpoint, "data_classes", &mark.classes_hash);
  }
  progress_watch(&p, (setting){"--size", (double)s->flags.size});
  progress_watch(&p, (setting){"--augment", s->flags.augment, "swin|light|off"});
  progress_watch(&p, (setting){"--shard-statistics", s->flags.per_shard_statistics, "off|on"});
  progress_resume(&p);
  bookmark_fit(&mark, &s->data, &s->flags);
  s->training = training_loader(&s->data, &s->flags);
  gt_image_loader_seek(s->training, mark.position);
  take_steps(s, &t, &p, &mark.position);
  bool finished = progress_end(&p);
  gt_image_loader_destroy(s->training);
  trainer_destroy(&t);
  return finished;
}

static void run(program *s) {
  gt_manual_seed((uint64_t)s->flags.common.seed);
  gt_set_convolution_tf32(s->flags.tf32);
  if (s->flags.images)
    s->data = dataset_open(&s->flags);
  s->net = network_create(&s->flags, s->data.classes);
  if (s->data.held_out)
    s->held_out = held_out_loader(&s->data, &s->flags);
  if (s->flags.classify)
    classify(s->net, &s->flags, s->data.training);
  else if ((s->flags.evaluate || train(s)) && s->held_out)
    evaluate(s);
  gt_image_loader_destroy(s->held_out);
  resnet_destroy(s->net);
  dataset_close(&s->data);
}

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  program s = {.flags = flags_parse(argc, argv)};
  if (s.flags.common.help)
    print_help(&s.flags.common, "resnet", FLAGS_HELP);
  else
    run(&s);
  gt_finalize();
  return 0;
}
