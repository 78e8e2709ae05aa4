#include "examples/resnet/flags.h"

const char FLAGS_HELP[] =
    "usage: resnet --images DIR [FLAG...]\n"
    "\n"
    "Trains or evaluates a ResNet. Under mpirun each batch is split over the ranks.\n"
    "\n"
    "  --images DIR             has a subfolder of JPEG or PNG files for each class; or has two\n"
    "                           such folders, train and either val or test\n"
    "  --model resnet18|resnet50  (that of the weights, or else resnet18)\n"
    "  --size N                 the height and width that images are given (224)\n"
    "  --weights FILE           safetensors with timm's or torchvision's names, or a checkpoint\n"
    "  --eval                   only measures the accuracy of the weights\n"
    "  --epochs N, --steps N    the length of the training (10 epochs)\n"
    "  --batch N                images in a step, over all ranks (64)\n"
    "  --optimizer adamw|sgd    (adamw)\n"
    "  --lr X                   the peak learning rate (1e-3, or 0.1 for sgd)\n"
    "  --augment swin|light|off  light is a crop of 70% or more, and a flip (swin)\n"
    "  --crop-fraction X        of the shorter side, for images that are not augmented (0.875)\n"
    "  --workers N              threads that decode on each rank (its cores, up to 16)\n"
    "  --skip-corrupt           names an unusable file and goes on, in place of stopping\n"
    "  --max-pixels N           a larger image is unusable (100000000)\n"
    "  --shard-statistics       batch norm uses each rank's own images, as under PyTorch's DDP\n"
    "  --tf32 on|off            for f32 convolutions on a GPU (on)\n";

static double read_fraction(parser *p) {
  double fraction = read_real(p);
  if (!(fraction >= 0.01 && fraction <= 1))
    gt_fail("--crop-fraction must be from 0.01 to 1");
  return fraction;
}

static void read_flag(parser *p, flags *f) {
  if (is_flag(p, "--images"))
    f->images = read_value(p);
  else if (is_flag(p, "--model"))
    f->depth = read_choice(p, "resnet18|resnet50") ? 50 : 18;
  else if (is_flag(p, "--size"))
    f->size = read_whole(p, 1, 1 << 14);
  else if (is_switch(p, "--eval"))
    f->evaluate = true;
  else if (is_flag(p, "--epochs"))
    f->epochs = read_whole(p, 1, INT32_MAX);
  else if (is_flag(p, "--optimizer"))
    f->sgd = read_choice(p, "adamw|sgd");
  else if (is_flag(p, "--augment"))
    f->augment = (augmentation)read_choice(p, "swin|light|off");
  else if (is_flag(p, "--crop-fraction"))
    f->crop_fraction = read_fraction(p);
  else if (is_flag(p, "--workers"))
    f->workers = (int)read_whole(p, 1, 1024);
  else if (is_switch(p, "--skip-corrupt"))
    f->skip_corrupt = true;
  else if (is_flag(p, "--max-pixels"))
    f->max_pixels = read_whole(p, 1, 1000000000000);
  else if (is_switch(p, "--shard-statistics"))
    f->per_shard_statistics = true;
  else if (is_flag(p, "--tf32"))
    f->tf32 = read_choice(p, "off|on");
  else if (!common_flags_read(p, &f->common))
    gt_fail("'%s' is not a flag of resnet. See --help", *p->rest);
}

static void check(const flags *f) {
  const common_flags *common = &f->common;
  if (!f->images)
    gt_fail("resnet needs --images DIR, a folder with a subfolder for each class. See --help");
  if (f->epochs && common->steps)
    gt_fail("--epochs and --steps both give the length of the training. Leave one out");
  if (f->evaluate && (common->checkpoint || common->resume))
    gt_fail("--eval neither saves nor resumes. Give a checkpoint's folder to --weights instead");
  if (f->evaluate && !common->weights)
    gt_fail("--eval needs --weights, with a safetensors file or a checkpoint's folder");
  common_flags_check(common);
}

flags flags_parse(int argc, char **argv) {
  flags f = {.common = common_flags_defaults(), .size = 224, .tf32 = true};
  common_flags *common = &f.common;
  common->batch = 64;
  for (parser p = {.rest = argv + 1}; p.rest < argv + argc && !common->help; p.rest++)
    read_flag(&p, &f);
  if (common->help)
    return f;
  check(&f);
  if (!f.epochs)
    f.epochs = 10;
  if (common->lr == 0)
    common->lr = f.sgd ? 0.1 : 1e-3;
  return f;
}
