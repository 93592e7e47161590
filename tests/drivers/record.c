// record MODEL...: opens and records each model, and prints "ok" or the error, then a NUL.
#include <stdio.h>

#include "models/model.h"

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        Error error = {0};
        Model model;
        Source *source = source_open(arguments[i], &error);
        bool recorded = source && model_record(&model, source, 0, &error);
        if (recorded)
            model_free(&model);
        source_close(source);
        printf("%s%c", recorded ? "ok" : error.message, '\0');
    }
    return 0;
}
