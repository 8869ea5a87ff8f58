/* What a back end offers: it compiles a plan to a program, and runs batches through it.
 *
 * Layout and working precision are private to the back end. A program is immutable and shared between
 * threads; a scratch serves one thread at a time. */
#ifndef LY_COMPUTE_BACKEND_H
#define LY_COMPUTE_BACKEND_H

#include "compute/plan.h"
#include "layac.h"

/* Raise it when a type of this header, plan.h or tensor.h changes: a module built for another is refused. */
enum { LY_BACKEND_ABI = 3 };

/* The precision of the matrix products. Integer ones use a quantized tensor as it is stored. */
typedef enum ly_precision {
    LY_PRECISION_F32,
    LY_PRECISION_F16,
    LY_PRECISION_BF16,
    LY_PRECISION_INT8,
    LY_PRECISION_INT4 /* As INT8; the LY_Q4 tensors that the plan must bring stay 4-bit in memory. */
} ly_precision;

typedef struct ly_backend_options {
    ly_precision precision;
    int device_index;
    int threads;            /* 0: the default. */
    const char *isa;        /* NULL: the best. */
    const ly_batch *sample; /* Only for pack, and may be NULL: ordinary rows, to fit the rounding to. */
    bool may_use_floats;    /* At an integer precision, the batches that are faster in floats may use them. */
} ly_backend_options;

typedef struct ly_backend_facts {
    char device[96];     /* For a person: the processor's name. */
    char kernels[32];    /* The kernel set. Packed images of different sets are not interchangeable. */
    unsigned precisions; /* Bit 1 << p for each precision p that it can run, */
    unsigned native;     /* and for each that the hardware has instructions for. */
    int threads;
    size_t batch_tokens; /* The batch size beyond which nothing is gained. */
    bool overlaps;       /* The device goes on after `run` returns, so the host can work meanwhile. */
} ly_backend_facts;

typedef struct ly_program ly_program;
typedef struct ly_scratch ly_scratch;

typedef struct ly_backend {
    int abi;
    const char *name;

    /* Fails, saying why, if the device cannot be used. It ignores the precision. */
    layac_status (*probe)(const ly_backend_options *options, ly_backend_facts *facts);

    /* A back end that computes from host memory packs the weights into an image. The image holds no
     * pointers, so it can be saved and mapped. It is aligned to 64 bytes, and zeroed before pack. Both are
     * NULL in a back end that keeps its weights elsewhere. */
    size_t (*image_bytes)(const ly_plan *plan, const ly_backend_options *options);
    layac_status (*pack)(const ly_plan *plan, const ly_backend_options *options, void *image);

    /* Borrows the plan and the image. Refuses a plan that it cannot run. */
    layac_status (*load)(const ly_plan *plan, const ly_backend_options *options, const void *image,
                         ly_program **program);
    void (*unload)(ly_program *program);

    /* A scratch grows to the largest batch that it has run. */
    layac_status (*scratch_create)(const ly_program *program, ly_scratch **scratch);
    void (*scratch_free)(ly_scratch *scratch);

    /* Starts the steps from `first` up to `end`. A device may go on after this returns, so the batch must
     * stay in place until the next read. LAYAC_ERROR_MEMORY means that a smaller batch may work. */
    layac_status (*run)(ly_scratch *scratch, const ly_batch *batch, size_t first, size_t end);

    /* Waits for the run, and copies a buffer out as plain f32, [rows, width]. After the whole plan only its
     * outputs may be read; after a shorter range, any buffer that a later step reads, and the last one
     * written. Values that are not finite are passed on for the caller to refuse. */
    layac_status (*read)(ly_scratch *scratch, const ly_batch *batch, int buffer, float *values);

    /* Fills a buffer from plain f32, so that a run of the same batch can start in the middle. */
    layac_status (*write)(ly_scratch *scratch, const ly_batch *batch, int buffer, const float *values);
} ly_backend;

/* The one symbol that a back-end module exports, as "layac_backend_module". It is handed the library's
 * layac_error_set, since a statically linked program has no symbols for a module to find. */
typedef layac_status (*ly_error_fn)(layac_status status, const char *code, const char *format, ...);
typedef const ly_backend *(*ly_backend_module_fn)(ly_error_fn fail);

#endif
