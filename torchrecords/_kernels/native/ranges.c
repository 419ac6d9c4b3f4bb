/* Gathering byte ranges, from files or from memory, into their places in one buffer. */
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

#define WORTH_A_RING 512 /* reads: setting one up costs as much as a hundred of them */
#define LOOK_AHEAD 8

static bool read_exactly(Read read, int *error) {
    while (read.size > 0) {
        size_t size = (size_t)(read.size < MAX_READ ? read.size : MAX_READ);
        ssize_t got = pread(read.descriptor, read.into, size, read.offset);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) *error = errno;
        if (got <= 0) return false;
        read.into += got, read.offset += got, read.size -= got;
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

/* Ranges that are neighbours both in their file and in `out` become one read. */
static size_t merge(const OpenFile *files, Ranges ranges, uint8_t *out, Read *reads) {
    size_t count = 0;
    for (size_t i = 0; i < ranges.count; i++) {
        int source = (int)ranges.source[i];
        Read next = {(int)files[source].descriptor, source, ranges.start[i], ranges.size[i],
                     out + ranges.target[i]};
        Read *last = count ? &reads[count - 1] : NULL;
        if (last && last->source == source && last->offset + last->size == next.offset &&
            last->into + last->size == next.into)
            last->size += next.size;
        else
            reads[count++] = next;
    }
    return count;
}

int64_t read_ranges(const OpenFile *files, Ranges ranges, uint8_t *out, int *error) {
    Read *reads = malloc((ranges.count + 1) * sizeof *reads);
    *error = reads ? 0 : ENOMEM;
    if (!reads) return 0;
    size_t count = merge(files, ranges, out, reads);
    if (count >= WORTH_A_RING) read_cached(reads, count);
    int64_t failed = -1;
    for (size_t i = 0; i < count && failed < 0; i++) {
        int source = reads[i].source;
        bool last_of_file = i + 1 == count || reads[i + 1].source != source;
        if (!read_exactly(reads[i], error) || (last_of_file && !is_unchanged(&files[source], error)))
            failed = source;
    }
    free(reads);
    return failed;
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
