/* The values that a property can take. */
#ifndef LY_QUESTION_SCHEMA_VALUES_H
#define LY_QUESTION_SCHEMA_VALUES_H

#include "model/model.h"
#include "question/schema_rules.h"

typedef struct ly_offer {
    ly_json value;
    ly_span label;              /* As Python's str writes it, which is what upstream shows the model. */
    const ly_json *description; /* May be NULL. */
} ly_offer;

/* Appends an ly_offer for each value that satisfies the rules, and says what type of question picks among
 * them. There is at least one. Those of a noul are false, then true. */
layac_status ly_offers_find(ly_schema_reader *reader, const ly_rules *rules, ly_buffer *offers,
                            ly_question_type *type);

#endif
