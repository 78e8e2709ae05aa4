/* Marks for functions that are compiled for both the CPU and the GPU. */
#ifndef RUNTIME_PORTABLE_H
#define RUNTIME_PORTABLE_H

/* On a GPU, a PORTABLE_CALL is never inlined. */
#ifdef __CUDACC__
#define PORTABLE static inline __host__ __device__
#define PORTABLE_CALL static __noinline__ __host__ __device__ __attribute__((unused))
#else
#define PORTABLE static inline
#define PORTABLE_CALL static inline
#endif

/* Inlining lets a constant argument choose a case, and lets the caller's loop vectorise. */
#define PORTABLE_INLINE PORTABLE __attribute__((always_inline))

/* The same for a function that CUDA's templates also call while they are compiled. */
#ifdef __cplusplus
#define CONSTANT_FUNCTION PORTABLE_INLINE constexpr
#else
#define CONSTANT_FUNCTION PORTABLE_INLINE
#endif

#endif
