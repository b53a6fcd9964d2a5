/* What every C file of the engine starts with. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "engine.h"

/* Tests define EMULATED to build every instruction set on any machine, through SIMDe. */
#ifdef EMULATED
#define HAS_X86 1
#define HAS_AVX_VNNI 1
#define HAS_NEON 1
#define FOR_TARGET(features)
#else
#define FOR_TARGET(features) __attribute__((target(features)))
#ifdef __x86_64__
#define HAS_X86 1
#define HAS_AVX_VNNI __has_include(<avxvnniintrin.h>)
#elif defined(__aarch64__)
#define HAS_NEON 1
#endif
#endif

/* Each instruction set defines TARGET. Constant arguments make a special case of each call. */
#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline)) TARGET
#else /* where every copy would keep all its cases, and take minutes to compile */
#define INLINE static inline TARGET
#endif
#define UNROLLED _Pragma("GCC unroll 16")

static inline ptrdiff_t lesser(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
static inline ptrdiff_t pieces(ptrdiff_t count, ptrdiff_t size) { return (count + size - 1) / size; }
