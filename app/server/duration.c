#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "private/macros.h"
#include "server/server.h"

static double unit_seconds(const char *unit, size_t length) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && memcmp(units[i].name, unit, length) == 0)
            return units[i].seconds;
    return NAN;
}

bool duration_parse(const char *text, double *seconds) {
    const char *first = text + (*text == '-'), *at = first;
    double sum = 0;
    do {
        char *unit;
        double amount = strtod(at, &unit);
        size_t length = strcspn(unit, ".0123456789");
        if (unit == at || !isfinite(amount) || amount < 0)
            return false;
        sum += at == first && !*unit ? amount : amount * unit_seconds(unit, length);
        at = unit + length;
    } while (*at);
    *seconds = first != text && sum > 0 ? INFINITY : sum;
    return !isnan(sum);
}
