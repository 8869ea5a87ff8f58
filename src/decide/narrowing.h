/* The two methods that narrow a choice to the options that its final row shows. */
#ifndef LY_DECIDE_NARROWING_H
#define LY_DECIDE_NARROWING_H

#include "decide/pass.h"

/* These set the question's method, prefix and slots, and refuse what cannot be answered. */
layac_status ly_shortlist_plan(ly_query_plan *query, ly_question_plan *plan);
layac_status ly_tournament_plan(ly_query_plan *query, ly_question_plan *plan);

/* Sends the row that embeds the passage; or the final row, if the caller gave scores. */
layac_status ly_shortlist_start(ly_pass *pass);
layac_status ly_shortlist_rank(ly_pass *pass, const ly_row *row, const ly_row_outputs *outputs);

layac_status ly_tournament_start(ly_pass *pass);
layac_status ly_tournament_take_group(ly_pass *pass, const ly_row *row, const ly_row_outputs *outputs);

/* Sends a row for each group, or the final row if one holds all that are still in. */
layac_status ly_tournament_play_round(ly_pass *pass);

/* Of options that read the same to the model, only the first takes part. This gives the others their shares
 * of the answer. `*kept` and `*kept_count` come in as the finalists, and go out as the answer's options. */
layac_status ly_tournament_share_among_twins(ly_pass *pass, const size_t **kept, size_t *kept_count);

#endif
