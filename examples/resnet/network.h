/* The network that the flags ask for, with the values of --weights if it is given. */
#ifndef EXAMPLES_RESNET_NETWORK_H
#define EXAMPLES_RESNET_NETWORK_H

#include "examples/resnet/flags.h"
#include "examples/resnet/model.h"

/* For training, weights with another number of classes give all but the classifier. With 0
 * classes, there are as many as the weights have. */
resnet *network_create(const flags *f, int64_t classes);

#endif
