/* What the kernels ask of the operating system: system_posix.c and system_windows.c. */
#ifndef TORCHRECORDS_SYSTEM_H
#define TORCHRECORDS_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Files. What fails sets errno, and returns -1 or false. */

#define MAX_READ (1 << 30) /* bytes in one system call */

/* Returns how many bytes came: 0 at the file's end. */
int64_t read_at(int descriptor, uint8_t *into, size_t size, int64_t offset);
/* Starts the disk on these bytes without waiting for them, where the system can. */
void announce_read(int descriptor, int64_t size, int64_t offset);
/* The same numbers as Python's os.fstat gives. */
bool read_stamp(int descriptor, int64_t *size, int64_t *modified_ns);

/* Mappings that cannot kill the process. If a page of one cannot be read, because the file has
 * shrunk or its disk has gone, zeros take the place of the whole region and the reader runs on. */

typedef struct Region Region;

/* Maps a file's first `size` bytes for reading. Returns NULL and sets errno if that fails. */
Region *map_region(int descriptor, size_t size);
void unmap_region(Region *region);
/* Call before reading any region: others may have replaced the handler of its faults. */
void guard_regions(void);
const uint8_t *region_start(const Region *region);
size_t region_size(const Region *region);
/* Whether what this thread has read from the region so far may be those zeros. */
bool is_torn(const Region *region);

#endif
