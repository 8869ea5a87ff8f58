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

INLINE void polynomials(const vf x[BUNDLE], const float *coefficients, size_t count, vf sums[BUNDLE]) {
    EACH (i, BUNDLE) {
        sums[i] = vf_all(coefficients[0]);
    }
    EACH (power, count - 1) {
        EACH (i, BUNDLE) {
            sums[i] = vf_fma(sums[i], x[i], vf_all(coefficients[power + 1]));
        }
    }
}

/* 2^(x + shift), in place, with a relative error of 1e-4: enough for what is then rounded to 16 bits. The
 * result must be a normal number. It need not pass NaN on. */
INLINE void exp2_coarsely(vf x[BUNDLE], float shift) {
    static const float fit[] = {0.05500908F, 0.24221134F, 0.69328295F, 1};
    vf rounded[BUNDLE];
    vf fractions[BUNDLE];
    EACH (i, BUNDLE) {
        rounded[i] = x[i] + (ROUNDER + shift);
    }
    EACH (i, BUNDLE) {
        fractions[i] = x[i] - (rounded[i] - (ROUNDER + shift));
    }
    polynomials(fractions, fit, LY_COUNT(fit), x);
    EACH (i, BUNDLE) {
        x[i] = (vf)((vu)x[i] + ((vu)rounded[i] << 23));
    }
}

/* As vf_gelu, in place, with an error of 8e-5. */
INLINE void gelu_coarsely(vf x[BUNDLE]) {
    static const float fit[] = {-0.02548534F, -0.49650393F, -1.13181434F, -1.00275108F};
    vf sizes[BUNDLE];
    vf tails[BUNDLE];
    EACH (i, BUNDLE) {
        sizes[i] = vf_min(vf_all(6), vf_abs(x[i]));
    }
    polynomials(sizes, fit, LY_COUNT(fit), tails);
    exp2_coarsely(tails, 0);
    EACH (i, BUNDLE) {
        x[i] = vf_fma(-sizes[i], tails[i], vf_max(vf_all(0), x[i]));
    }
}

#endif
