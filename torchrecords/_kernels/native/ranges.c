/* Gathering byte ranges, from files or from memory, into their places in one buffer. */
#include <errno.h>
#include <stdlib.h>

#include "kernels.h"

#define WORTH_A_RING 512 /* reads: setting one up costs as much as a hundred of them */
#define WORTH_ANNOUNCING (16 << 10) /* bytes: copying them costs several system calls */

static bool read_exactly(Read read, int *error) {
    while (read.size > 0) {
        size_t size = (size_t)(read.size < MAX_READ ? read.size : MAX_READ);
        int64_t got = read_at(read.descriptor, read.into, size, read.offset);
        if (got < 0) *error = errno;
        if (got <= 0) return false;
        read.into += got, read.offset += got, read.size -= got;
    }
    return true;
}

bool is_unchanged(const OpenFile *file, int *error) {
    int64_t size, modified_ns;
    if (!read_stamp((int)file->descriptor, &size, &modified_ns)) {
        *error = errno;
        return false;
    }
    if (size == file->size && modified_ns == file->modified_ns) return true;
    *error = RESTAMPED;
    return false;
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

/* Mappings */

/* Where a read's bytes are mapped, or NULL. */
static inline const uint8_t *mapped_at(const Region *const *regions, Read read) {
    const Region *region = regions[read.source];
    if (!region) return NULL;
    bool fits = (size_t)(read.offset + read.size) <= region_size(region);
    return fits ? region_start(region) + read.offset : NULL;
}

/* Does the reads whose files are mapped. Returns how many others are left, at the front of `reads`. */
static size_t read_mapped(const Region *const *regions, Read *reads, size_t count) {
    guard_regions();
    const uint8_t *from;
    for (size_t i = 0; i < count; i++) {
        size_t ahead = i + LOOK_AHEAD;
        if (ahead < count && (from = mapped_at(regions, reads[ahead])))
            prefetch(from, reads[ahead].size);
        if ((from = mapped_at(regions, reads[i])) && reads[i].size)
            memcpy(reads[i].into, from, (size_t)reads[i].size);
    }
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (!mapped_at(regions, reads[i]) || is_torn(regions[reads[i].source]))
            reads[left++] = reads[i];
    return left;
}

static bool has_mapping(OpenFiles files) {
    for (size_t i = 0; i < files.count; i++)
        if (files.regions[i]) return true;
    return false;
}

int64_t read_ranges(OpenFiles files, Ranges ranges, uint8_t *out, int *error) {
    Read *reads = malloc((ranges.count + 1) * sizeof *reads);
    *error = reads ? 0 : ENOMEM;
    if (!reads) return 0;
    size_t count = merge(files.table, ranges, out, reads);
    if (has_mapping(files)) count = read_mapped(files.regions, reads, count);
    if (count >= WORTH_A_RING) read_cached(reads, count);
    for (size_t i = 1; i < count; i++) /* Or each would wait for the disk in its turn. */
        if (reads[i].size >= WORTH_ANNOUNCING)
            announce_read(reads[i].descriptor, reads[i].size, reads[i].offset);
    int64_t failed = -1;
    for (size_t i = 0; i < count && failed < 0; i++)
        if (!read_exactly(reads[i], error)) failed = reads[i].source;
    for (size_t i = 0; i < files.count && failed < 0; i++)
        if (!is_unchanged(&files.table[i], error)) failed = (int64_t)i;
    free(reads);
    return failed;
}

void copy_ranges(const Span *sources, Ranges ranges, uint8_t *out) {
    for (size_t i = 0; i < ranges.count; i++) {
        size_t ahead = i + LOOK_AHEAD;
        if (ahead < ranges.count)
            prefetch(sources[ranges.source[ahead]].at + ranges.start[ahead], ranges.size[ahead]);
        if (ranges.size[i] == 0) continue;
        const uint8_t *from = sources[ranges.source[i]].at + ranges.start[i];
        if (ranges.size[i] == 16) /* An index's entry, for which a call costs more than the copy. */
            memcpy(out + ranges.target[i], from, 16);
        else
            memcpy(out + ranges.target[i], from, (size_t)ranges.size[i]);
    }
}
