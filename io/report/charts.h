/* The charts of the page, as inline SVG. */
#ifndef LY_REPORT_CHARTS_H
#define LY_REPORT_CHARTS_H

#include "report/html.h"

/* Up to here a matrix shares a row with its tables. Past the most, it is left out. */
enum { LY_MATRIX_SMALL = 12, LY_MATRIX_MAX = 200 };

/* Both draw the rival too, if the report has one. */
void ly_chart_calibration(const ly_json *report, ly_buffer *out);
void ly_chart_risk(const ly_json *report, ly_buffer *out);

/* Of one member of "questions". */
void ly_chart_roc(const ly_json *question, ly_buffer *out);
void ly_chart_precision(const ly_json *question, ly_buffer *out);
void ly_chart_matrix(const ly_json *question, ly_buffer *out);

#endif
