// How vocabularies spell spaces and bytes.
#pragma once

#include <stdint.h>

#include "base/buffer.h"

// The character that stands for a space in SentencePiece's vocabularies.
#define SPACE_MARK "\xE2\x96\x81"

// Byte-level vocabularies spell each byte as one printable character.
void append_byte_spelling(Buffer *buffer, Text bytes);
int spelled_byte(int32_t point); // -1 for a character that spells none.
