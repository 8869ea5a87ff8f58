/* Integer sums are exact, so a kernel that has not run on real hardware can prove itself where it first does.
 */
#ifndef LY_BACKEND_CPU_CONTEST_H
#define LY_BACKEND_CPU_CONTEST_H

#include "backend/cpu/kernels.h"

typedef struct ly_contest {
    bool equal;  /* The challenger gave the holder's sums, to the bit, */
    bool faster; /* and in less time. */
} ly_contest;

/* For two int8 kernels that differ only in their tile's rows. It takes about a tenth of a millisecond. */
ly_contest ly_contest_hold(const ly_gemm *holder, const ly_gemm *challenger);

#endif
