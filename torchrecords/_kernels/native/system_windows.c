/* system.h on Windows. */
#include "system.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <errno.h>
#include <windows.h>

#define TICKS_BEFORE_1970 116444736000000000 /* A tick is 100 ns, and they start in 1601. */

/* Descriptors belong to Python's C runtime, and MinGW may have linked this module with another. */
static HANDLE handle_of(int descriptor) {
    typedef intptr_t (*Lookup)(int);
    static volatile FARPROC lookup;
    if (!lookup) lookup = GetProcAddress(GetModuleHandleW(L"ucrtbase.dll"), "_get_osfhandle");
    return lookup ? (HANDLE)((Lookup)(void (*)(void))lookup)(descriptor) : INVALID_HANDLE_VALUE;
}

static void set_errno(void) {
    switch (GetLastError()) {
        case ERROR_INVALID_HANDLE: errno = EBADF; break;
        case ERROR_ACCESS_DENIED:
        case ERROR_LOCK_VIOLATION: errno = EACCES; break;
        case ERROR_NOT_ENOUGH_MEMORY: errno = ENOMEM; break;
        default: errno = EIO;
    }
}

int64_t read_at(int descriptor, uint8_t *into, size_t size, int64_t offset) {
    OVERLAPPED place = {0};
    place.Offset = (DWORD)offset, place.OffsetHigh = (DWORD)(offset >> 32);
    DWORD got;
    if (ReadFile(handle_of(descriptor), into, (DWORD)size, &got, &place)) return got;
    if (GetLastError() == ERROR_HANDLE_EOF) return 0;
    set_errno();
    return -1;
}

void announce_read(int descriptor, int64_t size, int64_t offset) {}

static int64_t joined(DWORD high, DWORD low) { return (int64_t)((uint64_t)high << 32 | low); }

bool read_stamp(int descriptor, int64_t *size, int64_t *modified_ns) {
    BY_HANDLE_FILE_INFORMATION status;
    if (!GetFileInformationByHandle(handle_of(descriptor), &status)) {
        set_errno();
        return false;
    }
    FILETIME time = status.ftLastWriteTime;
    *size = joined(status.nFileSizeHigh, status.nFileSizeLow);
    uint64_t ticks = (uint64_t)joined(time.dwHighDateTime, time.dwLowDateTime) - TICKS_BEFORE_1970;
    *modified_ns = (int64_t)(ticks * 100);
    return true;
}

/* A mapped file cannot be truncated here, but its network share or its disk can go away. Touching a
 * page then raises an exception, which a vectored handler sees before any other code does. */

struct Region {
    uint8_t *start;
    size_t size;
    volatile LONG torn;
    Region *previous, *next;
};

static Region regions = {.previous = &regions, .next = &regions}; /* The head of a ring. */
static SRWLOCK regions_lock = SRWLOCK_INIT;

Region *map_region(int descriptor, size_t size) {
    HANDLE section = CreateFileMappingW(handle_of(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    uint8_t *start = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, size) : NULL;
    Region *region = start ? HeapAlloc(GetProcessHeap(), 0, sizeof *region) : NULL;
    if (!region) set_errno();
    if (start && !region) UnmapViewOfFile(start);
    if (section) CloseHandle(section);
    if (!region) return NULL;
    AcquireSRWLockExclusive(&regions_lock);
    *region = (Region){start, size, false, &regions, regions.next};
    regions.next->previous = region;
    regions.next = region;
    ReleaseSRWLockExclusive(&regions_lock);
    return region;
}

void unmap_region(Region *region) {
    AcquireSRWLockExclusive(&regions_lock);
    region->previous->next = region->next;
    region->next->previous = region->previous;
    ReleaseSRWLockExclusive(&regions_lock);
    if (region->torn)
        VirtualFree(region->start, 0, MEM_RELEASE);
    else
        UnmapViewOfFile(region->start);
    HeapFree(GetProcessHeap(), 0, region);
}

/* It takes two calls. A thread that reads between them faults too, and waits for the lock. */
static bool blank(Region *region) {
    if (InterlockedExchange(&region->torn, true)) {
        MEMORY_BASIC_INFORMATION now;
        return VirtualQuery(region->start, &now, sizeof now) && now.Protect == PAGE_READONLY;
    }
    return UnmapViewOfFile(region->start) &&
           VirtualAlloc(region->start, region->size, MEM_RESERVE | MEM_COMMIT, PAGE_READONLY);
}

static LONG CALLBACK on_exception(EXCEPTION_POINTERS *exception) {
    const EXCEPTION_RECORD *fault = exception->ExceptionRecord;
    bool is_about_memory = fault->ExceptionCode == EXCEPTION_IN_PAGE_ERROR ||
                           fault->ExceptionCode == EXCEPTION_ACCESS_VIOLATION;
    if (!is_about_memory || fault->ExceptionInformation[0] != EXCEPTION_READ_FAULT)
        return EXCEPTION_CONTINUE_SEARCH;
    bool is_mended = false;
    AcquireSRWLockExclusive(&regions_lock);
    for (Region *region = regions.next; region != &regions; region = region->next)
        if (fault->ExceptionInformation[1] - (uintptr_t)region->start < region->size)
            is_mended = blank(region);
    ReleaseSRWLockExclusive(&regions_lock);
    return is_mended ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

static BOOL CALLBACK add_handler(INIT_ONCE *once, void *argument, void **context) {
    return AddVectoredExceptionHandler(true, on_exception) != NULL;
}

void guard_regions(void) {
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    InitOnceExecuteOnce(&once, add_handler, NULL, NULL);
}

const uint8_t *region_start(const Region *region) { return region->start; }
size_t region_size(const Region *region) { return region->size; }

bool is_torn(const Region *region) {
    MemoryBarrier();
    return region->torn;
}

#endif
