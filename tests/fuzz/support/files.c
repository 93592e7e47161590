#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "files/json_build.h"
#include "support.h"
#include "text/tokenizer/spelling.h"

enum { MAX_FILLER = 4 << 20, FILLER_PERIOD = 32749 };

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void remove_files(const char *folder) {
    nftw(scratch_path(folder), remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void remove_all(void) {
    remove_files("");
}

const char *scratch_path(const char *name) {
    static char root[PATH_MAX / 2], path[PATH_MAX];
    if (!root[0]) {
        snprintf(root, sizeof root, "%s/inlay-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        REQUIRE(mkdtemp(root) && atexit(remove_all) == 0);
    }
    snprintf(path, sizeof path, "%s/%s", root, name);
    return path;
}

static void write_filler(FILE *file, size_t bytes) {
    static uint16_t halves[FILLER_PERIOD];
    uint64_t state = 0;
    for (size_t i = halves[0] ? COUNT_OF(halves) : 0; i < COUNT_OF(halves); i++)
        halves[i] = (uint16_t)(0x3C00 + draw(&state, 0x200));
    for (size_t length; bytes; bytes -= length) {
        length = bytes < sizeof halves ? bytes : sizeof halves;
        REQUIRE(fwrite(halves, 1, length, file) == length);
    }
}

const char *put_file(const char *name, Text text, size_t filler) {
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
        char folder[NAME_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - name), name);
        mkdir(scratch_path(folder), 0700);
    }
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(text.data, 1, text.length, file) == text.length);
    write_filler(file, filler <= MAX_FILLER ? filler : 0);
    REQUIRE(fclose(file) == 0);
    return path;
}

size_t size_wanted(const Error *error) {
    static const char words[] = "its tensors need ";
    const char *found = strstr(error->message, words);
    return found ? strtoull(found + strlen(words), NULL, 10) : 0;
}

// The largest number that ends the "data_offsets" of a tensor.
static size_t data_size(const char *header) {
    size_t size = 0;
    for (const char *at = header; (at = strstr(at, "\"data_offsets\"")) && (at = strchr(at, ','));) {
        size_t end = strtoull(at + 1, NULL, 10);
        size = end > size ? end : size;
    }
    return size;
}

void put_safetensors(const char *name, Text header) {
    Buffer file = {0};
    buffer_append(&file, &(uint64_t){header.length}, sizeof(uint64_t));
    REQUIRE(buffer_append_text(&file, header));
    put_file(name, buffer_text(&file), data_size(file.data + sizeof(uint64_t)));
    buffer_free(&file);
}

const char *put_folder(const char *folder, Text input) {
    static const char *const names[] = {
        "config.json",           "generation_config.json",
        "model.safetensors",     "model.safetensors.index.json",
        "second.safetensors",    "preprocessor_config.json",
        "processor_config.json", "modules.json",
        "1_Pooling/config.json", "sentence_bert_config.json",
        "2_Dense/config.json",   "2_Dense/model.safetensors",
        "tokenizer.json",        "config_sentence_transformers.json",
        "tokenizer_config.json", "special_tokens_map.json",
        "chat_template.json",    "rwkv_vocab_v20230424.txt",
    };
    remove_files(folder);
    while (input.length) {
        Text part = take_part(&input), name = take_line(&part);
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            if (!text_is(name, names[i]))
                continue;
            char path[NAME_MAX];
            snprintf(path, sizeof path, "%s/%s", folder, names[i]);
            if (text_ends_with(name, text_of(".safetensors")) && text_starts_with(part, text_of("{")))
                put_safetensors(path, part);
            else
                put_file(path, part, 0);
        }
    }
    return scratch_path(folder);
}

static void add_token(Buffer *json, const char *divider, Text bytes, int id) {
    Buffer spelling = {0};
    append_byte_spelling(&spelling, bytes);
    buffer_print(json, "%s", divider);
    append_json_string(json, buffer_text(&spelling));
    buffer_print(json, ":%d", id);
    buffer_free(&spelling);
}

void put_tokenizer(const char *folder, const char *template, bool has_markers) {
    static const char *const words[] = {"\":",      "\",\"",    "\"}",  "{\"", "]}",    "true", "00",
                                        "1.",       "-0",       " a",   "\\n", "\\u00", "é",    "界\"",
                                        "\x95\x8C", "\xF0\x9F", "\n  ", "></", "abc"};
    static const char *const controls[] = {
        "</s>",         "<tool_call>",  "</tool_call>", "<think>",         "</think>",  "<arg_key>",   "</arg_key>",
        "<arg_value>",  "</arg_value>", "<|eom_id|>",   "[TOOL_CALLS]",    "[CALL_ID]", "[ARGS]",      "<|tool_call>",
        "<tool_call|>", "<|\"|>",       "<|channel>",   "<channel|>",      "<|start|>", "<|channel|>", "<|constrain|>",
        "<|message|>",  "<|end|>",      "<|call|>",     "<tool_response>",
    };
    Buffer json = {0};
    int id = 0;
    buffer_print(&json, "tokenizer.json\n{\"pre_tokenizer\":{\"type\":\"ByteLevel\",\"add_prefix_space\":false},"
                        "\"decoder\":{\"type\":\"ByteLevel\"},\"model\":{\"merges\":[],\"vocab\":");
    for (; id < 256; id++)
        add_token(&json, id ? "," : "{", (Text){&(char){(char)id}, 1}, id);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        add_token(&json, ",", text_of(words[i]), id++);
    buffer_print(&json, "}},\"added_tokens\":");
    for (size_t i = 0; i < (has_markers ? COUNT_OF(controls) : 1); i++) {
        buffer_print(&json, "%s{\"id\":%d,\"special\":true,\"content\":", i ? "}," : "[", id++);
        append_json_string(&json, text_of(controls[i]));
    }
    buffer_print(&json, "}]}\n====\ntokenizer_config.json\n{\"eos_token\":\"</s>\",\"chat_template\":");
    append_json_string(&json, text_of(template));
    REQUIRE(buffer_print(&json, "}"));
    put_folder(folder, buffer_text(&json));
    buffer_free(&json);
}
