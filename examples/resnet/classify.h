#ifndef EXAMPLES_RESNET_CLASSIFY_H
#define EXAMPLES_RESNET_CLASSIFY_H

#include "examples/resnet/flags.h"
#include "examples/resnet/model.h"

/* Prints the likeliest classes of the image that --classify names. `names` may be NULL. */
void classify(const resnet *net, const flags *f, const gt_image_folder *names);

#endif
