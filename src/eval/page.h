/* A report as a page for people. */
#ifndef LY_LEARN_PAGE_H
#define LY_LEARN_PAGE_H

#include "base/buffer.h"

layac_status ly_page_write(ly_span report, ly_buffer *out);

/* Its style sheet, a rule or two an item. NULL ends it. */
extern const char *const ly_page_style[];

#endif
