/* SIMDe's multiply-adds round twice, and the processors' once. */
#define FUSED(a, b, c) ({ \
    __typeof__(a) fused = a; \
    for (unsigned lane = 0; lane < sizeof fused / 4; lane++) \
        fused[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]); \
    fused; \
})
