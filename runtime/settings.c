#include "runtime/settings.h"

device_settings settings = {.cpu_threads = 1};
