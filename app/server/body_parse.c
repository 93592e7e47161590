// json-c misreads some surrogate pairs, clamps large integers, cuts keys at NUL and takes more than JSON. So a pass
// over the text first spells pairs as UTF-8, and refuses whatever else json-c would change, or need too much memory
// for.
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "private/saved_json.h"
#include "server/body.h"

enum { MAX_DEPTH = 128, MAX_VALUES = 1 << 22, MAX_CONTAINERS = 1 << 18 };
enum { VALUE_BYTES = 64, CONTAINER_BYTES = 800 }; // About what json-c allocates.

typedef struct {
    Exchange *exchange;
    const char *start, *at, *end; // A NUL follows the end.
    char *written;                // Never ahead of `at`.
    const char *key;              // The latest, with its quotes, for messages.
    int key_length, depth, values, containers;
} Scan;

static void complain(Scan *scan, const char *cause) {
    reject(scan->exchange, 400, "invalid JSON at byte %td%s%.*s: %s", scan->at - scan->start,
           scan->key_length ? ", after " : "", scan->key_length < 100 ? scan->key_length : 100, scan->key, cause);
}

static void keep(Scan *scan, size_t length) {
    while (length--)
        *scan->written++ = *scan->at++;
}

static void scan_pair(Scan *scan) {
    int32_t point = escaped_pair(scan->at, scan->end - scan->at);
    if (!point) {
        complain(scan, "half of a surrogate pair");
        return;
    }
    scan->written += utf8proc_encode_char(point, (uint8_t *)scan->written);
    scan->at += PAIR_BYTES;
}

static void scan_character(Scan *scan) {
    int32_t point = (uint8_t)*scan->at;
    ptrdiff_t size = point < 0x80 ? 1 : utf8proc_iterate((const uint8_t *)scan->at, scan->end - scan->at, &point);
    if (size < 0 || point == 0)
        complain(scan, find_encoding_fault(scan->at, scan->end - scan->at, false).cause);
    else
        keep(scan, point == '\\' && (scan->at[1] == '"' || scan->at[1] == '\\') ? 2 : size);
}

static void scan_string(Scan *scan) {
    const char *string = scan->written;
    bool holds_nul = false;
    keep(scan, 1);
    while (scan->at < scan->end && *scan->at != '"' && !rejected(scan->exchange)) {
        int32_t unit = escaped_unit(scan->at, scan->end - scan->at);
        holds_nul |= unit == 0;
        if (unit >= 0xD800 && unit <= 0xDFFF)
            scan_pair(scan);
        else
            scan_character(scan);
    }
    keep(scan, scan->at < scan->end);
    if (scan->at[strspn(scan->at, " \t\r\n")] != ':')
        return;
    scan->key = string;
    scan->key_length = (int)(scan->written - string);
    if (holds_nul)
        complain(scan, "a key may not hold \\u0000");
}

static void scan_number(Scan *scan) {
    size_t sign = *scan->at == '-', length = strspn(scan->at, "+-.0123456789eE");
    errno = 0;
    if (sign + strspn(scan->at + sign, "0123456789") == length)
        (void)(sign ? (uint64_t)strtoll(scan->at, NULL, 10) : strtoull(scan->at, NULL, 10));
    if (errno == ERANGE)
        complain(scan, "the integer does not fit in 64 bits");
    keep(scan, length);
}

static const char *name_stray(const Scan *scan) {
    const char *cause = name_json_slip(scan->at, scan->end - scan->at, 0);
    cause = cause ? cause : find_encoding_fault(scan->at, scan->end - scan->at, false).cause;
    return cause ? cause : "unexpected character";
}

static void scan_mark(Scan *scan) {
    char mark = *scan->at;
    bool opens = mark == '[' || mark == '{';
    scan->depth += opens - (mark == ']' || mark == '}');
    if (!mark || !strchr("[]{}:, \t\r\ntruefalsn", mark))
        complain(scan, name_stray(scan));
    else if (scan->depth > MAX_DEPTH)
        complain(scan, "nested more than 128 levels deep");
    else if ((scan->containers += opens) > MAX_CONTAINERS || (scan->values += mark == ',') >= MAX_VALUES)
        reject(scan->exchange, 413, "the body has more than %d values, or %d objects and arrays", MAX_VALUES,
               MAX_CONTAINERS);
    keep(scan, 1);
}

static size_t scan_text(Exchange *exchange, Writer *text) {
    Scan scan = {exchange, text->data, text->data, text->data + text->length, text->data, .key = ""};
    scan.at += byte_order_mark_length(text->data, text->length);
    while (scan.at < scan.end && !rejected(exchange)) {
        if (*scan.at == '"')
            scan_string(&scan);
        else if (*scan.at == '-' || isdigit((uint8_t)*scan.at))
            scan_number(&scan);
        else
            scan_mark(&scan);
    }
    *scan.written = '\0';
    exchange_hold(exchange, (size_t)scan.values * VALUE_BYTES + (size_t)scan.containers * CONTAINER_BYTES);
    return scan.written - text->data;
}

void body_parse(Exchange *exchange, Writer *text) {
    if (!text->length) {
        reject(exchange, 400, "the request needs a JSON body");
        return;
    }
    size_t length = scan_text(exchange, text);
    if (rejected(exchange))
        return;
    ParsedJson parsed = parse_json_checked(text->data, length, MAX_DEPTH + 1, JSON_TOKENER_STRICT);
    exchange->body = parsed.value;
    if (parsed.lacks_memory)
        reject_for_memory(exchange);
    else if (parsed.status != json_tokener_success)
        reject(exchange, 400, "invalid JSON: %s", name_json_fault(text->data, length, parsed.end, parsed.status));
    else if (!json_object_is_type(exchange->body, json_type_object))
        reject(exchange, 400, "the body must be a JSON object");
}
