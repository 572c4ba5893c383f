/* RMSNorm and softmax in one kernel, which takes `block` rows through every step while they are cached. */
#include <math.h>
#include <stdint.h>
#include <string.h>

/* exp(x) for x <= 0, in a form that the compiler can vectorise: 2^n times a Taylor series in the rest. */
static inline float exponential(float x) {
    int32_t n = (int32_t)(x * 1.44269504f - 0.5f), bits = (n + 127) * (1 << 23);
    float r = x - n * 0.693147181f, power;
    bits = n < -126 ? 0 : bits;
    memcpy(&power, &bits, sizeof power);
    return power * (1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r / 720))))));
}

static void normalise(const float *x, const float *weight, float *out, long columns, float epsilon) {
    float squares = 0, top = -INFINITY;
#pragma omp simd reduction(+ : squares)
    for (long i = 0; i < columns; i++) squares += x[i] * x[i];
    float scale = 1 / sqrtf(squares / columns + epsilon);
#pragma omp simd reduction(max : top)
    for (long i = 0; i < columns; i++) {
        out[i] = x[i] * scale * weight[i];
        top = out[i] > top ? out[i] : top;
    }
#pragma omp simd
    for (long i = 0; i < columns; i++) out[i] -= top;
}

static void divide_by_sum(float *out, long columns) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (long i = 0; i < columns; i++) sum += out[i];
    float share = 1 / sum;
#pragma omp simd
    for (long i = 0; i < columns; i++) out[i] *= share;
}

void fused(const float *x, const float *weight, float *out, long rows, long columns, long block, float epsilon) {
    for (long first = 0; first < rows; first += block) {
        long begin = first * columns, end = (first + block < rows ? first + block : rows) * columns;
        for (long at = begin; at < end; at += columns) normalise(x + at, weight, out + at, columns, epsilon);
#pragma omp simd
        for (long i = begin; i < end; i++) out[i] = exponential(out[i]);
        for (long at = begin; at < end; at += columns) divide_by_sum(out + at, columns);
    }
}
