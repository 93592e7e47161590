// Numbers in nine digits, which tell any two floats apart. printf would take a twentieth of an embedder's time.
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    char text[24];
} RealText;

// As "%.9g" prints it.
static inline RealText real_text(double value) {
    RealText out = {"-0.000"};
    double scaled = fabs(value) * 1e9;
    if (!(scaled >= 1e5 && scaled < 1e9) || (float)value != value) {
        snprintf(out.text, sizeof out.text, "%.9g", value);
        return out;
    }
    // A float times 10^12 or less is exact in a double, so this rounds once, as printf does.
    char *end = out.text + strlen("-0.");
    for (; scaled < 1e8; end++)
        scaled *= 10;
    uint32_t digits = (uint32_t)lrint(scaled);
    for (int i = 9; i-- > 0; digits /= 10)
        end[i] = (char)('0' + digits % 10);
    for (end += 9; end[-1] == '0';)
        *--end = '\0';
    if (value > 0)
        memmove(out.text, out.text + 1, sizeof out.text - 1);
    return out;
}
