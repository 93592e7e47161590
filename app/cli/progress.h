// The parts of a line that shows how far a long task has come.
#pragma once

enum { MAX_BAR_CELLS = 30 };

typedef struct {
    char text[MAX_BAR_CELLS + 1];
} ProgressText;

ProgressText bar_text(double share, int cells); // "####......"
ProgressText time_left_text(double seconds);    // "45 s left", "12 min left"
