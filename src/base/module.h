/* The dynamic loader: for back-end modules, plug-ins, and the system's libraries that few commands need. */
#ifndef LY_BASE_MODULE_H
#define LY_BASE_MODULE_H

/* Failure is sticky, so a caller opens, finds all that it needs, and then looks at `problem` once. */
typedef struct ly_module {
    void *handle;
    char problem[512]; /* The loader's account of the first failure; else "". */
} ly_module;

/* A name with no slash is looked for in the system's folders. The module stays until it is closed. */
ly_module ly_module_open(const char *file);
void ly_module_close(ly_module *module);

/* NULL on failure. */
void *ly_module_find(ly_module *module, const char *symbol);

/* libcurl and libmicrohttpd bring some thirty libraries with them, and loading those takes longer than a
 * small model's answer. So their users call them through a table of pointers, filled at first use:
 *
 *     ly_module library = LY_IMPORT_OPEN("libcurl.so.4");
 *     table.easy_init = LY_IMPORT(&library, curl_easy_init);
 *
 * With the CMake option LAYAC_LINK_ALL, the linker fills the table instead. */
#ifdef LY_LINK_ALL
#define LY_IMPORT_OPEN(file) ((ly_module){0})
#define LY_IMPORT(module, function) ((void)(module), function)
#else
#define LY_IMPORT_OPEN(file) ly_module_open(file)
#define LY_IMPORT(module, function) ((__typeof__(function) *)ly_module_find(module, #function))
#endif

#endif
