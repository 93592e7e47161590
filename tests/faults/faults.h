// A library that comes before libc, to make one of a program's calls fail. tests/failing.py drives it.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)

// Forks for each run that is asked for, and returns only in the children. No other thread may exist yet.
void faults_begin(void);

// Is this the call to fail? Then errno is `cause`.
bool faults_strike(const char *name, const void *site, int cause);
#define STRIKES(name, cause) faults_strike(name, __builtin_return_address(0), cause)

// Ends a lasting shortage of memory.
void faults_relent(void);

#pragma GCC visibility pop

// What a process holds.
typedef struct {
    atomic_int_fast64_t blocks, pages, threads, descriptors;
} Holdings;

extern Holdings held;
