/* system.h on Linux and macOS. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "system.h"

#ifndef _WIN32
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

int64_t read_at(int descriptor, uint8_t *into, size_t size, int64_t offset) {
    ssize_t got;
    do got = pread(descriptor, into, size, offset);
    while (got < 0 && errno == EINTR);
    return got;
}

void announce_read(int descriptor, int64_t size, int64_t offset) {
#ifdef POSIX_FADV_WILLNEED
    posix_fadvise(descriptor, offset, size, POSIX_FADV_WILLNEED);
#endif
}

bool read_stamp(int descriptor, int64_t *size, int64_t *modified_ns) {
    struct stat status;
    if (fstat(descriptor, &status) < 0) return false;
    uint64_t seconds = (uint64_t)status.st_mtim.tv_sec;
    *size = status.st_size;
    *modified_ns = (int64_t)(seconds * 1000000000 + (uint64_t)status.st_mtim.tv_nsec);
    return true;
}

/* Touching a mapped page that its file no longer has, or that cannot be read, raises SIGBUS. If the
 * page is in one of our regions, the handler marks the region as torn and puts zeros in its place.
 * Every other SIGBUS goes to the handler that was there. */

struct Region {
    _Atomic(uint8_t *) start;
    atomic_size_t size;
    atomic_bool torn;
};

#define MOST_REGIONS 50000 /* Linux allows a process 65,530 mappings by default. */

/* A table that never moves and has no lock, as a signal handler needs. */
static Region regions[MOST_REGIONS];
static atomic_size_t next_region;
static struct sigaction displaced;

Region *map_region(int descriptor, size_t size) {
    uint8_t *start = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) return NULL;
    for (size_t tries = 0; tries < MOST_REGIONS; tries++) {
        Region *region = &regions[next_region++ % MOST_REGIONS];
        uint8_t *vacant = NULL;
        if (atomic_compare_exchange_strong(&region->start, &vacant, start)) {
            region->torn = false;
            region->size = size;
            return region;
        }
    }
    munmap(start, size);
    errno = ENOMEM;
    return NULL;
}

void unmap_region(Region *region) {
    size_t size = atomic_exchange(&region->size, 0);
    munmap(atomic_exchange(&region->start, NULL), size);
}

static bool blank_region_at(const void *address) {
    for (Region *region = regions; region < regions + MOST_REGIONS; region++) {
        uint8_t *start = region->start;
        size_t size = region->size;
        /* Another thread may have given the slot to a new region between those two loads. */
        if ((uintptr_t)address - (uintptr_t)start >= size || region->start != start) continue;
        region->torn = true;
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
        return mmap(start, size, PROT_READ, flags, -1, 0) != MAP_FAILED;
    }
    return false;
}

static void pass_on(int number, siginfo_t *info, void *context, bool is_fault) {
    static _Atomic(void *) last_fault;
    static atomic_bool is_passing;
    if (!is_fault && displaced.sa_handler == SIG_IGN) return;
    /* The other handler may pass the signal back to this one, or return with nothing mended. */
    bool is_back = atomic_exchange(&is_passing, true) ||
                   (is_fault && atomic_exchange(&last_fault, info->si_addr) == info->si_addr);
    if (is_back || displaced.sa_handler == SIG_DFL || displaced.sa_handler == SIG_IGN) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (displaced.sa_flags & SA_SIGINFO) {
        displaced.sa_sigaction(number, info, context);
    } else {
        displaced.sa_handler(number);
    }
    is_passing = false;
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
    int error = errno;
    bool is_fault = info->si_code > 0; /* The others were sent by kill or raise. */
    if (!is_fault || !blank_region_at(info->si_addr)) pass_on(number, info, context, is_fault);
    errno = error;
}

void guard_regions(void) {
    int flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = flags}, old;
    if (sigaction(SIGBUS, &ours, &old) == 0 && old.sa_sigaction != on_bus_error) displaced = old;
}

const uint8_t *region_start(const Region *region) { return region->start; }
size_t region_size(const Region *region) { return region->size; }

bool is_torn(const Region *region) {
    atomic_thread_fence(memory_order_acquire);
    return region->torn;
}

#endif
