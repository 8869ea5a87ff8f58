/* Where layac is installed. Nothing names the prefix, so an installation can be moved. */
#ifndef LY_BASE_LOCATION_H
#define LY_BASE_LOCATION_H

#include "base/file.h"

/* These look beside the file that holds this code, a shared library or else the program, as in a build
 * folder or a wheel; and then in the same prefix. They fail with LAYAC_ERROR_NOT_FOUND. */
layac_status ly_locate_module(const char *name, ly_path *path);

/* Data is also looked for in layac/ of the XDG data folders, since a program that was linked statically may
 * be anywhere. */
layac_status ly_locate_data(const char *name, ly_path *path);

#endif
