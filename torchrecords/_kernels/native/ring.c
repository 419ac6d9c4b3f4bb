/* Many small reads in one system call, through Linux's io_uring.
 *
 * This is only a head start for the pread loop. Every read is NOWAIT, so it either finds its bytes
 * in the page cache at once or starts the disk on them and fails; no kernel thread takes it over.
 * The ring lives for one call, which keeps it clear of threads and forks. */
#define _GNU_SOURCE
#include "kernels.h"

#if defined(__linux__) && __has_include(<linux/io_uring.h>)
#include <linux/io_uring.h>
#endif

#ifdef IORING_FEAT_RW_CUR_POS /* Came with IORING_OP_READ, in Linux 5.6. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define DEPTH 256

typedef struct {
    int descriptor;
    struct io_uring_params layout;
    uint8_t *queues;
    struct io_uring_sqe *requests;
} Ring;

#define FIELD(ring, offset) ((unsigned *)((ring)->queues + (ring)->layout.offset))

/* Returns whether the kernel took all `count` requests. None is left in flight either way. */
static bool submit(Ring *ring, unsigned count, Read *reads) {
    __atomic_fetch_add(FIELD(ring, sq_off.tail), count, __ATOMIC_RELEASE);
    long taken = syscall(__NR_io_uring_enter, ring->descriptor, count, 0, 0, NULL, 0);
    unsigned *head = FIELD(ring, cq_off.head), *tail = FIELD(ring, cq_off.tail);
    const struct io_uring_cqe *results = (const void *)FIELD(ring, cq_off.cqes);
    for (long done = 0; done < taken; done++) {
        while (*head == __atomic_load_n(tail, __ATOMIC_ACQUIRE))
            syscall(__NR_io_uring_enter, ring->descriptor, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
        struct io_uring_cqe result = results[*head & (ring->layout.cq_entries - 1)];
        if (result.res == -EOPNOTSUPP) count = 0; /* A filesystem with no NOWAIT. */
        if (result.res == reads[result.user_data].size) reads[result.user_data].size = 0;
        __atomic_fetch_add(head, 1, __ATOMIC_RELEASE);
    }
    return count && taken == count;
}

static void read_through(Ring *ring, Read *reads, size_t count) {
    for (unsigned slot = 0; slot < DEPTH; slot++) FIELD(ring, sq_off.array)[slot] = slot;
    for (size_t first = 0; first < count; first += DEPTH) {
        unsigned some = count - first < DEPTH ? (unsigned)(count - first) : DEPTH;
        for (unsigned slot = 0; slot < some; slot++) {
            Read *read = &reads[first + slot];
            ring->requests[slot] = (struct io_uring_sqe){
                .opcode = IORING_OP_READ,
                .fd = read->descriptor,
                .off = (uint64_t)read->offset,
                .addr = (uintptr_t)read->into,
                .len = (unsigned)(read->size < MAX_READ ? read->size : MAX_READ),
                .rw_flags = RWF_NOWAIT,
                .user_data = first + slot,
            };
        }
        if (!submit(ring, some, reads)) return;
    }
}

void read_cached(Read *reads, size_t count) {
    Ring ring = {0};
    ring.descriptor = (int)syscall(__NR_io_uring_setup, DEPTH, &ring.layout);
    if (ring.descriptor < 0) return; /* Many containers forbid it. */
    size_t completions = ring.layout.cq_off.cqes + ring.layout.cq_entries * sizeof(struct io_uring_cqe);
    size_t submissions = ring.layout.sq_off.array + DEPTH * sizeof(unsigned);
    size_t queues = completions > submissions ? completions : submissions;
    size_t requests = DEPTH * sizeof *ring.requests;
    int access = PROT_READ | PROT_WRITE;
    ring.queues = mmap(NULL, queues, access, MAP_SHARED, ring.descriptor, IORING_OFF_SQ_RING);
    ring.requests = mmap(NULL, requests, access, MAP_SHARED, ring.descriptor, IORING_OFF_SQES);
    if (ring.queues != MAP_FAILED && ring.requests != MAP_FAILED &&
        ring.layout.features & IORING_FEAT_RW_CUR_POS)
        read_through(&ring, reads, count);
    if (ring.queues != MAP_FAILED) munmap(ring.queues, queues);
    if (ring.requests != MAP_FAILED) munmap(ring.requests, requests);
    close(ring.descriptor);
}

#else

void read_cached(Read *reads, size_t count) { (void)reads, (void)count; }

#endif
