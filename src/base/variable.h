/* Environment variables. One that is empty counts as unset. */
#ifndef LY_BASE_VARIABLE_H
#define LY_BASE_VARIABLE_H

#include <stdbool.h>
#include <stdlib.h>
#include <strings.h>

/* `otherwise` may be NULL. */
static inline const char *ly_variable(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

/* Whether a variable's value, which may be NULL, switches something on. */
static inline bool ly_variable_means_yes(const char *value) {
    return value && (strcasecmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

#endif
