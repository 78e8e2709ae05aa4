/* The switches of single families of kernels. Those that all obey are in runtime/settings.h. */
#include "kernels/convolution.h"
#include "kernels/matmul.h"

epilogue_choice matmul_epilogue = EPILOGUE_FASTER;
bool convolution_tf32 = true;
