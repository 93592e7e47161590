// Every op at once, where values share memory. Errors compound past any useful bound, so this checks only that the
// bytes repeat; tests/test_models.py compares whole models' values.
#include <float.h>

#include "backends/check.h"

CHECKS(transformer) {
    const FormatId formats[] = {FORMAT_BF16, FORMAT_Q4_0};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        Sketch *sketch = begin("%s", format_find(formats[i])->name);
        check(sketch, random_transformer(sketch, formats[i], 2, 50), (Trial){70, .bound = FLT_MAX});
    }
}
