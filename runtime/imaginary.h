/* Addresses with nothing behind them, which stand in for memory under settings.no_kernels. Pools
 * and views work with them as usual, but reading or writing one crashes. */
#ifndef RUNTIME_IMAGINARY_H
#define RUNTIME_IMAGINARY_H

#include <stdbool.h>
#include <stddef.h>

/* NULL once the addresses run out. */
void *imaginary_allocate(size_t bytes);
bool is_imaginary(const void *address);

#endif
