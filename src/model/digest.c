/* Training changes a tensor all over, so samples of each one stand for the whole. Stored formats depend on
 * these hashes: never change them. */
#include "model/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "model/opening.h"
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

uint64_t ly_checkpoint_hash_weights(const ly_checkpoint *checkpoint) {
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

ly_digest ly_model_weights_digest(const layac_model *model) {
    return ly_digest_of(ly_model_checkpoint((layac_model *)model)->weights_hash);
}

ly_digest ly_model_digest(const layac_model *model) {
    const ly_checkpoint *checkpoint = ly_model_checkpoint((layac_model *)model);
    const ly_encoder_config *encoder = &checkpoint->encoder;
    const double reals[] = {encoder->full_rope_base, encoder->sliding_rope_base, encoder->epsilon};
    const uint64_t integers[] = {checkpoint->tokenizer_hash, checkpoint->cls_id, checkpoint->sep_id,
                                 checkpoint->mask_id, encoder->heads};
    uint64_t hash = ly_hash(reals, sizeof reals, checkpoint->weights_hash);
    hash = ly_hash(integers, sizeof integers, hash);
    return ly_digest_of(ly_hash(encoder->sliding, encoder->layers * sizeof *encoder->sliding, hash));
}

bool ly_model_has_digest(const layac_model *model, const char *text) {
    return strcmp(text, ly_model_digest(model).text) == 0 ||
           strcmp(text, ly_model_weights_digest(model).text) == 0;
}
