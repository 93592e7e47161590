#include "base/memory.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sizes.h"
#include "private/system.h"

enum { HUGE_PAGE = 2 << 20 };

static size_t whole_pages(size_t size) {
    return round_up(larger((int64_t)size, 1), sysconf(_SC_PAGESIZE));
}

void *memory_reserve(size_t size) {
    if (size > INT64_MAX / 2)
        return NULL;
    size = whole_pages(size);
    char *mapped = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapped % HUGE_PAGE;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + size, HUGE_PAGE - lead);
    prefer_huge_pages(mapped + lead, size);
    return mapped + lead;
}

void memory_release(void *start, size_t size) {
    if (start)
        munmap(start, whole_pages(size));
}
