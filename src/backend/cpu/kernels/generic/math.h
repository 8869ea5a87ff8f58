/* Vector exponential and GELU.  */
#ifndef LY_KERNELS_GENERIC_MATH_H
#define LY_KERNELS_GENERIC_MATH_H

/* The highest power comes first. */
INLINE vf polynomial(vf x, const float *coefficients, size_t count) {
    vf sum = vf_all(coefficients[0]);
    UNROLL
    for (size_t i = 1; i < count; i++) {
        sum = vf_fma(sum, x, vf_all(coefficients[i]));
    }
    return sum;
}

/* 2^x for x from -126 to 0. A minimax fit on [-1/2, 1/2], with a relative error of 1e-7. */
INLINE vf vf_exp2(vf x) {
    static const float fit[] = {0.00132647423F, 0.00967151798F, 0.0555073376F, 0.24022242F, 0.693146978F, 1};
    vf rounded = x + (ROUNDER + 127);
    return polynomial(x - (rounded - (ROUNDER + 127)), fit, LY_COUNT(fit)) * (vf)((vu)rounded << 23);
}

/* GELU(x) = max(x, 0) - |x| P(-|x|), where P is the normal distribution function. The polynomial is a
 * minimax fit of log2 P(-t) on [0, 6], which leaves an error of 6e-8 in the result. */
INLINE vf vf_gelu(vf x) {
    static const float fit[] = {6.11662552e-06F, -3.24561389e-05F, -0.000494780626F, 0.00750838656F,
                                -0.0527847611F,  -0.459120276F,    -1.15111497F,     -0.999999822F};
    vf size = vf_min(vf_all(6), vf_abs(x));
    return vf_fma(-size, vf_exp2(polynomial(size, fit, LY_COUNT(fit))), vf_max(vf_all(0), x));
}

/* The fourth power of a cubic, in place. Squared once more, that fits a function that falls off like an
 * exponential, in fewer operations than vf_exp2 takes, and well enough for what is then rounded to 16 bits.
 */
INLINE void cubics_to_the_fourth(vf x[BUNDLE], const float coefficients[4]) {
    vf sums[BUNDLE];
    EACH (i, BUNDLE) {
        sums[i] = vf_all(coefficients[0]);
    }
    EACH (power, 3) {
        EACH (i, BUNDLE) {
            sums[i] = vf_fma(sums[i], x[i], vf_all(coefficients[power + 1]));
        }
    }
    EACH (i, BUNDLE) {
        x[i] = sums[i] * sums[i];
    }
    EACH (i, BUNDLE) {
        x[i] *= x[i];
    }
}

/* As vf_gelu, in place, with an error of 2e-4. The cubic is a minimax fit of the eighth root of P(-t). */
INLINE void gelu_coarsely(vf x[BUNDLE]) {
    static const float fit[] = {0.00515123F, -0.03976505F, -0.08757065F, 0.91650077F};
    vf sizes[BUNDLE];
    vf roots[BUNDLE];
    EACH (i, BUNDLE) {
        sizes[i] = roots[i] = vf_min(vf_all(5), vf_abs(x[i]));
    }
    cubics_to_the_fourth(roots, fit);
    EACH (i, BUNDLE) {
        x[i] = vf_fma(-(sizes[i] * roots[i]), roots[i], vf_max(vf_all(0), x[i]));
    }
}

#endif
