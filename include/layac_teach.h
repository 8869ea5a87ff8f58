/* layac: teaching it your own labels.
 *
 *     layac_teach_options teach = LAYAC_TEACH_OPTIONS_INIT;
 *     teach.registry = registry;
 *     teach.max_error = 0.05;
 *     layac_teach(context, NULL, examples, strlen(examples), &teach, &taught, &report);
 *     layac_taught_save(taught, "team.layac");
 *
 *     layac_taught_open("team.layac", &taught);
 *     options.registry = registry;
 *     options.taught = taught;
 *     layac_predict(context, NULL, request, strlen(request), &options, &response);      {"state": "..."}
 *
 * docs/teach.md describes the examples, the reports and the files. Errors, memory and options follow layac.h.
 */
#ifndef LAYAC_TEACH_H
#define LAYAC_TEACH_H

#include "layac_registry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Taught files ---------------------------------------------------------------------------- */

/* A layac_taught is immutable, and any number of threads may share it. A job keeps a reference, so a server
 * can open a newer file and release the old one under running jobs.
 *
 * A job that has one in its options answers each taught question as it was taught, and any other as usual. A
 * request with no questions gets the taught ones. The embedder comes from the options' registry. Unless a
 * question needs the decision model, that is neither loaded nor downloaded. A model other than the one that
 * the file was taught with fails with LAYAC_ERROR_MODEL and the code "taught_mismatch". */

/* Reads the whole file, and gives one reference. A damaged one fails with LAYAC_ERROR_MODEL. */
LAYAC_API layac_status layac_taught_open(const char *path, layac_taught **taught);

/* Gives one reference to the questions of both, for answering. Their ids must differ, and they must agree on
 * the embedder, the model, the state key and the cleaning of mail. */
LAYAC_API layac_status layac_taught_join(layac_taught *first, layac_taught *second, layac_taught **joined);

LAYAC_API layac_taught *layac_taught_retain(layac_taught *taught);
LAYAC_API void layac_taught_release(layac_taught *taught);

/* The file appears only when it is whole. */
LAYAC_API layac_status layac_taught_save(const layac_taught *taught, const char *path);

/* {"version", "hash", "bytes", "questions", "clean_mail", "english", "embedder", "model", "lessons"}. A model
 * is null if no question needs it, and else {"name", "hash"}. */
LAYAC_API layac_status layac_taught_info(const layac_taught *taught, char **json);

/* Loads the embedder, if one is needed, and checks that it is the right one; likewise `model`, unless that is
 * NULL. A job does this by itself. Call it to learn of a mismatch before the first request. */
LAYAC_API layac_status layac_taught_check(layac_taught *taught, layac_registry *registry,
                                          const layac_model *model);

/* ---- Drift ----------------------------------------------------------------------------------- */

/* A taught file's promise is about texts like its examples. A layac_drift compares the answers that the file
 * gives with those on its held-out examples. Any number of threads may share one. */
typedef struct layac_drift layac_drift;

/* It remembers about the last `window` answers to each question; all, for 0. */
LAYAC_API layac_status layac_drift_create(layac_taught *taught, size_t window, layac_drift **drift);
LAYAC_API void layac_drift_free(layac_drift *drift);

/* Counts one answer that the file gave: the option that it picked, from 0. Another question is ignored. */
LAYAC_API void layac_drift_add(layac_drift *drift, const char *id, size_t option, double confidence,
                               bool unfamiliar);

typedef struct layac_drift_reading {
    const char *id;     /* Of a question, or of a group of tags. It lives as long as the layac_drift. */
    bool texts;         /* Clearly more texts are unfamiliar, or get a low confidence. */
    bool answers;       /* Some label is clearly given more or less often. */
    double unfamiliar;  /* The share of the texts. */
    double label_shift; /* The largest change in a label's share of the answers. */
    char message[512];  /* A sentence for a person, or "" if nothing has drifted. */
} layac_drift_reading;

/* False past the last question. */
LAYAC_API bool layac_drift_read(layac_drift *drift, size_t index, layac_drift_reading *reading);

/* ---- Teaching and calibrating ---------------------------------------------------------------- */

typedef struct layac_teach_options {
    size_t size;
    layac_registry *registry; /* Has the embedders, and the decision model if none is given. */
    double max_error;         /* The share of automatic answers that may be wrong. 0: set no threshold. */
    const char *lang;         /* The examples' language, which picks the embedder. NULL: it is detected. */
    /* For layac_teach: "auto" (or NULL) tries all; "embedder" and "model" use only that one. */
    const char *method;
    /* For layac_calibrate: the JSON of an earlier calibration, to keep what these examples do not fit. */
    const char *calibration;
    layac_progress_fn progress;
    void *progress_user;
} layac_teach_options;

#define LAYAC_TEACH_OPTIONS_INIT                                                                             \
    { .size = sizeof(layac_teach_options) }

/* `examples` is {"questions": {...}, "examples": [{"state": ..., "expected": {ID: GOLD}, "source": "..."}]}.
 * An id that has no question becomes a choice among its gold answers, or tags if they are lists. An example
 * with "reviewed": true only trains, and "min_recall": {LABEL: SHARE} may stand beside "questions". `model`
 * may be NULL: then the registry's first is loaded if it is needed, and left out if it cannot be had.
 *
 * `report` is JSON. A target that cannot be met is no error: its "met" is false, the question abstains, and
 * the result should replace no working file. The same examples, models and precision give the same file,
 * whatever the thread count. */
LAYAC_API layac_status layac_teach(layac_context *context, layac_model *model, const char *examples,
                                   size_t examples_bytes, const layac_teach_options *options,
                                   layac_taught **taught, char **report);

/* Fits temperatures, bins and thresholds to the same kind of examples. `calibration` receives the JSON of
 * upstream's calibration file, for layac_job_options.calibration. */
LAYAC_API layac_status layac_calibrate(layac_context *context, layac_model *model, const char *examples,
                                       size_t examples_bytes, const layac_teach_options *options,
                                       char **calibration, char **report);

/* Upstream's own fits, on logits that the caller has gathered. The request is {"fit", "records"}, where a
 * record is [0, 1 or 2 for a choice, score or noul; the raw logits; target shares that sum to 1].
 *
 *     "fit"            gives what upstream's         and the request may have
 *     "temperatures"   fit_temperatures              "compute_ece"
 *     "bins"           fit_binning_map               "bins", "min_bucket_n"
 *     "thresholds"     fit_abstention_thresholds     "target_error", "conservative", "min_bucket_n"
 *
 * The last two use the temperatures and bins of `calibration`, a file's JSON; NULL means temperatures of 1.
 */
LAYAC_API layac_status layac_records_fit(const char *request, size_t request_bytes, const char *calibration,
                                         char **json);

#ifdef __cplusplus
}
#endif

#endif
