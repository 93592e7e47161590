// What this machine does at best, measured on a backend's threads.
#pragma once

typedef struct {
    double int8_operations; // A second; a multiply and an add are two.
    double bf16_operations; // The same as float_operations where BF16 weights are widened.
    double float_operations;
    double read_bytes; // A second, from memory.
} MachineLimits;
