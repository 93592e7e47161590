// How many threads this process can keep busy, and how much memory it may use, by macOS's account.
#include <sys/sysctl.h>

#include "base/processor.h"
#include "base/sizes.h"

// 0 for an unknown name. A value of 32 bits fills the low half.
static int64_t read_number(const char *name) {
    int64_t value = 0;
    sysctlbyname(name, &value, &(size_t){sizeof value}, NULL, 0);
    return value;
}

// Where cores come in several kinds, level 0 is the fastest.
int usable_cores(void) {
    int64_t fast = read_number("hw.perflevel0.physicalcpu");
    return (int)larger(1, fast ? fast : read_number("hw.physicalcpu"));
}

int64_t usable_memory(void) {
    return read_number("hw.memsize");
}
