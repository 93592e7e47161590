#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
