/* TFRecord frames whose large value goes from the file straight into memory of its own. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "large.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "wire.h"

#define HEAD 4096        /* bytes of a frame that are read to find its large value */
#define LARGE (16 << 10) /* bytes */
#define LONGEST_PREFIX 20 /* a tag and a length */

/* Follows the first large field at each level. Only the bytes before `known` have been read. */
static bool follow(Span *span, Span path, const uint8_t *known) {
    for (; path.at < path.end; path.at++) {
        Field field;
        do {
            if (known - span->at < LONGEST_PREFIX || !take_token(span, &field)) return false;
            if ((field.tag & 7) != DELIMITED) return false;
        } while (span_size(field.body) < LARGE);
        if (field.tag != TAG(*path.at, DELIMITED)) return false;
        *span = field.body;
    }
    return span_size(*span) >= LARGE;
}

static int descriptor_of(const OpenFile *files, Ranges frames, size_t i) {
    return (int)files[frames.source[i]].descriptor;
}

bool find_large_values(const OpenFile *files, Ranges frames, uint8_t *out, Span path,
                       LargeValue *values) {
#ifdef POSIX_FADV_WILLNEED /* Or the disk would be waited for twice for each frame, in turn. */
    for (size_t i = 0; i < frames.count; i++)
        if (frames.size[i] > HEAD)
            posix_fadvise(descriptor_of(files, frames, i), frames.start[i], frames.size[i],
                          POSIX_FADV_WILLNEED);
#endif
    for (size_t i = 0; i < frames.count; i++) {
        uint8_t *frame = out + frames.target[i];
        int64_t size = frames.size[i], head = size < HEAD ? size : HEAD, start, stop;
        if (pread(descriptor_of(files, frames, i), frame, (size_t)head, frames.start[i]) != head)
            return false;
        if (!walk_frames((Span){frame, frame + head}, &start, 1, &stop) || stop != size) return false;
        Span value = {frame + HEADER, frame + size - FOOTER};
        if (follow(&value, path, frame + head))
            values[i] = (LargeValue){value.at - frame, (int64_t)span_size(value), NULL};
        else
            values[i] = (LargeValue){head, 0, NULL};
    }
    return true;
}

static bool has_sound_payload(const uint8_t *frame, int64_t size, LargeValue value) {
    int64_t end = size - FOOTER, before = value.size ? value.start : end, after = before + value.size;
    uint32_t crc = extend_crc(~0u, frame + HEADER, (size_t)(before - HEADER));
    crc = extend_crc(crc, value.into, (size_t)value.size);
    return ~extend_crc(crc, frame + after, (size_t)(end - after)) == stored_crc(frame + end);
}

bool read_large_values(const OpenFile *files, Ranges frames, uint8_t *out, bool verify,
                       const LargeValue *values) {
    for (size_t i = 0; i < frames.count; i++) {
        LargeValue value = values[i];
        uint8_t *frame = out + frames.target[i];
        int64_t size = frames.size[i], after = value.start + value.size, left = size - value.start;
        struct iovec into[] = {{value.into, (size_t)value.size}, {frame + after, (size_t)(size - after)}};
        if (left && preadv(descriptor_of(files, frames, i), into, 2, frames.start[i] + value.start) != left)
            return false;
        if (verify && !has_sound_payload(frame, size, value)) return false;
    }
    return true;
}
