/* Gathering byte ranges, from files or from memory, into their places in one buffer. */
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

#define MAX_READ (1 << 30)
#define LOOK_AHEAD 8

static bool read_exactly(int descriptor, uint8_t *out, int64_t size, int64_t offset, int *error) {
    while (size > 0) {
        ssize_t got = pread(descriptor, out, (size_t)(size < MAX_READ ? size : MAX_READ), offset);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) *error = errno;
        if (got <= 0) return false;
        out += got, offset += got, size -= got;
    }
    return true;
}

static bool is_unchanged(const OpenFile *file, int *error) {
    struct stat now;
    if (fstat((int)file->descriptor, &now) < 0) {
        *error = errno;
        return false;
    }
    uint64_t modified_ns = (uint64_t)now.st_mtim.tv_sec * 1000000000 + (uint64_t)now.st_mtim.tv_nsec;
    return now.st_size == file->size && modified_ns == (uint64_t)file->modified_ns;
}

int64_t read_ranges(const OpenFile *files, Ranges ranges, uint8_t *out, int *error) {
    *error = 0;
    for (size_t i = 0; i < ranges.count;) {
        int64_t source = ranges.source[i], start = ranges.start[i], target = ranges.target[i];
        int64_t size = 0;
        while (i < ranges.count && ranges.source[i] == source && ranges.start[i] - size == start &&
               ranges.target[i] - size == target)
            size += ranges.size[i++];
        if (!read_exactly((int)files[source].descriptor, out + target, size, start, error))
            return source;
        bool last_of_file = i == ranges.count || ranges.source[i] != source;
        if (last_of_file && !is_unchanged(&files[source], error)) return source;
    }
    return -1;
}

void copy_ranges(const Span *sources, Ranges ranges, uint8_t *out) {
    for (size_t i = 0; i < ranges.count; i++) {
        size_t ahead = i + LOOK_AHEAD;
        if (ahead < ranges.count) {
            const uint8_t *next = sources[ranges.source[ahead]].at + ranges.start[ahead];
            for (int64_t line = 0; line < ranges.size[ahead] && line < 256; line += 64)
                __builtin_prefetch(next + line);
        }
        if (ranges.size[i] > 0)
            memcpy(out + ranges.target[i], sources[ranges.source[i]].at + ranges.start[i],
                   (size_t)ranges.size[i]);
    }
}
