#include "examples/resnet/flags.h"

const char FLAGS_HELP[] =
    "usage: resnet --images DIR [FLAG...]\n"
    "       resnet --weights FILE --classify IMAGE [FLAG...]\n"
    "\n"
    "Trains or evaluates a ResNet. Under mpirun each batch is split over the ranks.\n"
    "\n"
    "  --images DIR             has a subfolder of images for each class; or has two such "
    "folders,\n"
    "                           train and either val or test\n"
    "  --model resnet18|resnet50  (that of the weights, or else resnet18)\n"
    "  --size N                 the height and width that images are given (224)\n"
    "  --weights FILE           safetensors with timm's or torchvision's names, or a checkpoint\n"
    "  --eval                   only measures the accuracy of the weights\n"
    "  --classify IMAGE         only prints its likeliest classes, by name if --images is given\n"
    "  --upright                turns each photo as its EXIF orientation says\n"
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

enum {
  FLAG_IMAGES = FIRST_OWN_FLAG,
  FLAG_MODEL,
  FLAG_SIZE,
  FLAG_EVAL,
  FLAG_EPOCHS,
  FLAG_OPTIMIZER,
  FLAG_AUGMENT,
  FLAG_CROP_FRACTION,
  FLAG_WORKERS,
  FLAG_SKIP_CORRUPT,
  FLAG_MAX_PIXELS,
  FLAG_SHARD_STATISTICS,
  FLAG_TF32,
  FLAG_CLASSIFY,
  FLAG_UPRIGHT,
};

static const struct option OPTIONS[] = {
    {"images", required_argument, NULL, FLAG_IMAGES},
    {"model", required_argument, NULL, FLAG_MODEL},
    {"size", required_argument, NULL, FLAG_SIZE},
    {"eval", no_argument, NULL, FLAG_EVAL},
    {"epochs", required_argument, NULL, FLAG_EPOCHS},
    {"optimizer", required_argument, NULL, FLAG_OPTIMIZER},
    {"augment", required_argument, NULL, FLAG_AUGMENT},
    {"crop-fraction", required_argument, NULL, FLAG_CROP_FRACTION},
    {"workers", required_argument, NULL, FLAG_WORKERS},
    {"skip-corrupt", no_argument, NULL, FLAG_SKIP_CORRUPT},
    {"max-pixels", required_argument, NULL, FLAG_MAX_PIXELS},
    {"shard-statistics", no_argument, NULL, FLAG_SHARD_STATISTICS},
    {"tf32", required_argument, NULL, FLAG_TF32},
    {"classify", required_argument, NULL, FLAG_CLASSIFY},
    {"upright", no_argument, NULL, FLAG_UPRIGHT},
    COMMON_OPTIONS,
    {NULL},
};

static double read_fraction(const parsed_flag *given) {
  double fraction = read_real(given);
  if (!(fraction >= 0.01 && fraction <= 1))
    gt_fail("--crop-fraction must be from 0.01 to 1");
  return fraction;
}

static void read_flag(const parsed_flag *given, flags *f) {
  switch (given->code) {
  case FLAG_IMAGES:
    f->images = read_value(given);
    break;
  case FLAG_MODEL:
    f->depth = read_choice(given, "resnet18|resnet50") ? 50 : 18;
    break;
  case FLAG_SIZE:
    f->size = read_whole(given, 1, 1 << 14);
    break;
  case FLAG_EVAL:
    f->evaluate = true;
    break;
  case FLAG_EPOCHS:
    f->epochs = read_whole(given, 1, INT32_MAX);
    break;
  case FLAG_OPTIMIZER:
    f->sgd = read_choice(given, "adamw|sgd");
    break;
  case FLAG_AUGMENT:
    f->augment = (augmentation)read_choice(given, "swin|light|off");
    break;
  case FLAG_CROP_FRACTION:
    f->crop_fraction = read_fraction(given);
    break;
  case FLAG_WORKERS:
    f->workers = (int)read_whole(given, 1, 1024);
    break;
  case FLAG_SKIP_CORRUPT:
    f->skip_corrupt = true;
    break;
  case FLAG_MAX_PIXELS:
    f->max_pixels = read_whole(given, 1, 1000000000000);
    break;
  case FLAG_SHARD_STATISTICS:
    f->per_shard_statistics = true;
    break;
  case FLAG_TF32:
    f->tf32 = read_choice(given, "off|on");
    break;
  case FLAG_CLASSIFY:
    f->classify = read_value(given);
    break;
  case FLAG_UPRIGHT:
    f->upright = true;
    break;
  default:
    if (!common_flags_read(given, &f->common))
      refuse_flag(given, OPTIONS, "resnet");
  }
}

static void check(const flags *f) {
  const common_flags *common = &f->common;
  const char *use = f->classify ? "--classify" : f->evaluate ? "--eval" : NULL;
  if (f->classify && f->evaluate)
    gt_fail("--classify takes one image, and --eval a folder. Leave one out");
  if (!f->images && !f->classify)
    gt_fail("resnet needs --images DIR, a folder with a subfolder for each class. See --help");
  if (f->epochs && common->steps)
    gt_fail("--epochs and --steps both give the length of the training. Leave one out");
  if (use && (common->checkpoint || common->resume))
    gt_fail("%s neither saves nor resumes. Give a checkpoint's folder to --weights instead", use);
  if (use && !common->weights)
    gt_fail("%s needs --weights, with a safetensors file or a checkpoint's folder", use);
  if (common->precision >= FP8)
    gt_fail("--autocast fp8 is for linear layers, and a ResNet has convolutions. Use bf16");
  common_flags_check(common);
}

flags flags_parse(int argc, char **argv) {
  flags f = {.common = common_flags_defaults(), .size = 224, .tf32 = true};
  common_flags *common = &f.common;
  common->batch = 64;
  for (parsed_flag given; !common->help && next_flag(argc, argv, OPTIONS, &given);)
    read_flag(&given, &f);
  if (common->help)
    return f;
  check(&f);
  if (!f.epochs)
    f.epochs = 10;
  if (common->lr == 0)
    common->lr = f.sgd ? 0.1 : 1e-3;
  return f;
}
