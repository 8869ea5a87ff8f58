/* Writing HTML from a report. The report may come from anywhere, so nothing is assumed of its shape. */
#ifndef LY_REPORT_HTML_H
#define LY_REPORT_HTML_H

#include <math.h>

#include "json/json.h"

/* The style sheet, a rule or two an item. NULL ends it. */
extern const char *const ly_html_style[];

/* Appends `markup`, which is a literal, with each of these replaced by the next argument:
 *
 *     $s  const char *      markup
 *     $t  const ly_json *   a value as text, escaped; nothing for NULL
 *     $w  const ly_json *   the same, and a line may break after an underscore
 *     $k  ly_span           text, escaped
 *     $p  double            a share, as a percentage
 *     $n  double            a count, with commas
 *     $0 to $4  double      a number with so many decimals
 *
 * A number that is not finite becomes a dash. */
void ly_html(ly_buffer *out, const char *markup, ...);

/* The items of a list that is a member of `object`; none if it is no list. */
static inline ly_json ly_html_list(const ly_json *object, const char *key) {
    const ly_json *value = ly_json_get(object, key);
    return ly_json_is(value, LY_JSON_LIST) ? *value : (ly_json){.type = LY_JSON_LIST, .count = 0};
}

static inline ly_json ly_html_object(const ly_json *object, const char *key) {
    const ly_json *value = ly_json_get(object, key);
    return ly_json_is(value, LY_JSON_OBJECT) ? *value : (ly_json){.type = LY_JSON_OBJECT, .count = 0};
}

/* End 0 or 1 of an interval, or NaN. */
static inline double ly_html_bound(const ly_json *object, const char *key, size_t end) {
    ly_json interval = ly_html_list(object, key);
    double bound = NAN;
    return interval.count == 2 && ly_json_to_double(&interval.items[end], &bound) ? bound : (double)NAN;
}

#endif
