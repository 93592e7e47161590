#pragma once

#include <stdint.h>
#include <stdio.h>

typedef struct {
    char text[32];
} SizeText;

// In powers of ten, as the hub shows sizes: "861 B", "269 MB", "1.1 GB".
static inline SizeText size_text(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 999.5; unit++)
        amount /= 1000;
    SizeText size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0 && amount < 9.95, amount, units[unit]);
    return size;
}
