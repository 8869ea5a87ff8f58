/* The entry is the hash of the weights, and then each tensor's scales and rows. */
#include "model/kept.h"

#include "base/error.h"

enum { ALIGNMENT = 64 };

/* One pass over the kept tensors, which measures them, copies them, or points them at their copies. */
typedef struct pass {
    ly_checkpoint *checkpoint;
    ly_keeping keeping;
    char *to_fill;
    const char *to_use;
    size_t end;
} pass;

static void place_bytes(pass *self, const void **data, size_t bytes) {
    if (self->to_fill) {
        memcpy(self->to_fill + self->end, *data, bytes);
        ly_mapping_evict(*data, bytes);
    }
    if (self->to_use) {
        *data = self->to_use + self->end;
    }
    self->end += ly_round_up(bytes, ALIGNMENT);
}

static void place(pass *self, ly_tensor *tensor) {
    if (!tensor->data) {
        return;
    }
    if (tensor->scales) {
        place_bytes(self, &tensor->scales, tensor->rows * sizeof(float));
    }
    place_bytes(self, &tensor->data,
                (tensor->rows - 1) * tensor->row_bytes + ly_dtype_row_bytes(tensor->dtype, tensor->columns));
    tensor->mapped &= !self->to_use; /* An entry may be private memory, which eviction would erase. */
}

static size_t place_all(pass self) {
    const ly_plan *plan = &self.checkpoint->plan;
    self.end = ALIGNMENT;
    place(&self, &self.checkpoint->action.weight);
    place(&self, &self.checkpoint->action.bias);
    for (ly_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (self.keeping == LY_KEEP_ALL || (self.keeping == LY_KEEP_TABLES && step->kind != LY_STEP_LINEAR)) {
            place(&self, &step->weight);
        }
        if (self.keeping == LY_KEEP_ALL) {
            place(&self, &step->bias);
            place(&self, &step->norm.weight);
            place(&self, &step->norm.bias);
        }
    }
    return self.end;
}

static layac_status copy(void *user, ly_cache_entry *entry) {
    pass filling = *(const pass *)user;
    LY_TRY(ly_checkpoint_verify(filling.checkpoint));
    void *memory = NULL;
    LY_TRY(ly_cache_entry_allocate(entry, place_all(filling), &memory));
    *(uint64_t *)memory = ly_checkpoint_hash_weights(filling.checkpoint);
    filling.to_fill = memory;
    place_all(filling);
    return LAYAC_OK;
}

layac_status ly_checkpoint_keep(ly_checkpoint *checkpoint, const ly_cache *cache, ly_keeping keeping) {
    static const char *const kinds[] = {
        [LY_KEEP_TABLES] = "tables", [LY_KEEP_NOTHING] = "action", [LY_KEEP_ALL] = "tensors"};
    pass placing = {.checkpoint = checkpoint, .keeping = keeping};
    const ly_cache_recipe recipe = {.source = &checkpoint->weights,
                                    .kind = kinds[keeping],
                                    .key = checkpoint->key,
                                    .scattered = keeping == LY_KEEP_TABLES,
                                    .make = copy,
                                    .user = &placing};
    LY_TRY(ly_cache_get(cache, &recipe, &checkpoint->kept));
    placing.to_use = checkpoint->kept.contents.data;
    memcpy(&checkpoint->weights_hash, placing.to_use, sizeof checkpoint->weights_hash);
    place_all(placing);
    return LAYAC_OK;
}
