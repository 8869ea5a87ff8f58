/* Small services that each operating system offers in its own way. */
#ifndef LY_BASE_SYSTEM_H
#define LY_BASE_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool ly_system_is_apple(void);

/* Costs a few system calls, where loading CUDA's libraries to ask them costs hundreds of megabytes. */
bool ly_system_has_nvidia_driver(void);

/* For programs: has the allocator give large blocks back to the system when they are freed. */
void ly_system_return_large_blocks(void);

/* All that a TCP socket has received, whether or not it has been read; 0 where the system does not tell. */
uint64_t ly_system_bytes_received(int socket);

/* At most 256 bytes. On failure it sets errno. */
bool ly_system_random(void *out, size_t bytes);

/* The columns that a terminal gives a code point, whatever the locale; 1 if that is unknown. */
size_t ly_system_columns(uint32_t point);

#endif
