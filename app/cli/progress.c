#include "cli/progress.h"

#include <stdbool.h>
#include <stdio.h>

ProgressText bar_text(double share, int cells) {
    ProgressText bar = {""};
    for (int i = 0; i < cells; i++)
        bar.text[i] = i + 1 <= share * cells ? '#' : '.';
    return bar;
}

ProgressText time_left_text(double seconds) {
    ProgressText left;
    bool is_soon = seconds < 100;
    snprintf(left.text, sizeof left.text, "%.0f %s left", is_soon ? seconds : seconds / 60, is_soon ? "s" : "min");
    return left;
}
