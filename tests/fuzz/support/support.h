// What the fuzz targets share. An input may hold several parts, with a line of "====" between each two.
#pragma once

#include "text/grammar/grammar.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Aborts unless the condition holds.
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *condition, const char *file, int line);

// Whether a call succeeded. It must have given a cause exactly if it did not, and that moves to `last_refusal`.
bool succeeded(bool result, Error *error);
bool call_succeeded(bool result); // For a public function.
extern Error last_refusal;

// Takes the first part, or line, from `input`. They are empty once it has run out.
Text take_part(Text *input);
Text take_line(Text *input);

// The type of the one value that a text must be, in strict JSON and valid UTF-8.
json_type require_json(Text text);

// A number below `bound`, from a series that depends on `*state` alone.
uint32_t draw(uint64_t *state, uint32_t bound);

// A path in the process's own folder. It lasts until the next call of any of these.
const char *scratch_path(const char *name);
// Writes a file there, followed by `filler` bytes that are small positive numbers in every float type, and gives its
// path.
const char *put_file(const char *name, Text text, size_t filler);
void remove_files(const char *folder);

// Inputs hold only the headers of models. This is the size of file that the error asks for, or 0.
size_t size_wanted(const Error *error);

// Writes a safetensors file that has this header, and all the data that it describes.
void put_safetensors(const char *name, Text header);
// Makes a folder of files from parts that each begin with a line that names one, and gives its path.
const char *put_folder(const char *folder, Text input);

// Writes a tokenizer with a token for each byte, a few words and, if asked, the chat formats' control tokens.
void put_tokenizer(const char *folder, const char *template, bool has_markers);
Tokenizer *open_tokenizer(const char *path); // NULL if it is refused.

// These use whatever the path holds in all the cheap ways.
void use_tokenizer(const char *path, Text text);
void use_model(const char *path);

// Appends the tokens of a random reply, which begins with those of `start` that the grammar allows. False if it is cut.
bool walk_grammar(const Grammar *grammar, const Tokenizer *tokenizer, const TokenIndex *index, Text start, Buffer *ids);
