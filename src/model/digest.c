/* Training changes a tensor all over, so samples of each one stand for the whole. Stored formats depend on
 * this hash: never change it. */
#include "model/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "model/checkpoint.h"
#include "starter/versions.h"

enum { SAMPLES = 4, SAMPLE_BYTES = 1024 };

ly_digest ly_digest_of(uint64_t hash) {
    ly_digest digest;
    snprintf(digest.text, sizeof digest.text, "%016" PRIx64, hash);
    return digest;
}

const char *ly_digest_earlier_starter(const char *hash) {
    const ly_starter *version = ly_starter_find(hash);
    return version && version != LY_STARTERS ? version->name : NULL;
}

static uint64_t add_samples(ly_span contents, uint64_t hash) {
    const size_t bytes = ly_min(contents.bytes, SAMPLE_BYTES);
    hash = ly_hash_word(hash ^ contents.bytes);
    for (size_t i = 0; i < SAMPLES; i++) {
        hash = ly_hash(contents.data + (contents.bytes - bytes) / (SAMPLES - 1) * i, bytes, hash);
    }
    return hash;
}

uint64_t ly_checkpoint_hash(const ly_checkpoint *checkpoint) {
    const ly_json *recorded = ly_json_get(checkpoint->quantization, "source_hash");
    if (ly_json_is(recorded, LY_JSON_STRING)) {
        return strtoull(recorded->text.data, NULL, 16);
    }
    const ly_decision_config *decision = &checkpoint->decision;
    const uint64_t settings[] = {ly_tokenizer_size(checkpoint->tokenizer), checkpoint->encoder.window,
                                 decision->max_len, decision->head_max_len, decision->parallel};
    uint64_t hash = ly_hash(settings, sizeof settings, 0);
    hash = ly_hash(decision->temperatures, sizeof decision->temperatures, hash);
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        hash = add_samples(checkpoint->tensors.tensors[i].contents, hash);
    }
    return hash;
}
