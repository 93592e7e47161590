#include "text/unicode.h"

size_t skip_ascii(Text text, size_t at) {
    for (uint64_t eight; at + sizeof eight <= text.length; at += sizeof eight) {
        memcpy(&eight, text.data + at, sizeof eight);
        if (eight & 0x8080808080808080)
            break;
    }
    while (at < text.length && !(text.data[at] & 0x80))
        at++;
    return at;
}

size_t valid_prefix_length(Text text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t at = 0;
    while (at < text.length) {
        int32_t point;
        ptrdiff_t length = bytes[at] < 0x80 ? (ptrdiff_t)(skip_ascii(text, at) - at)
                                            : utf8proc_iterate(bytes + at, (ptrdiff_t)(text.length - at), &point);
        if (length < 0)
            break;
        at += length;
    }
    return at;
}

void append_point(Buffer *buffer, int32_t point) {
    uint8_t bytes[4];
    buffer_append(buffer, bytes, utf8proc_encode_char(point, bytes));
}

int64_t read_hexadecimal(Text text, size_t at, size_t count) {
    if (at + count > text.length)
        return -1;
    int64_t value = 0;
    for (size_t i = at; i < at + count; i++) {
        int digit = (unsigned char)text.data[i], letter = digit | 0x20;
        if (digit >= '0' && digit <= '9')
            value = value * 16 + digit - '0';
        else if (letter >= 'a' && letter <= 'f')
            value = value * 16 + letter - 'a' + 10;
        else
            return -1;
    }
    return value;
}

static bool in_categories(int32_t point, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(point);
    return category >= first && category <= last;
}

bool point_is_space(int32_t point) {
    if (point < 0x80)
        return point == ' ' || (point >= '\t' && point <= '\r');
    return point == 0x85 || in_categories(point, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool point_is_number(int32_t point) {
    if (point < 0x80)
        return point >= '0' && point <= '9';
    return in_categories(point, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool point_is_mark(int32_t point) {
    return in_categories(point, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool point_is_punctuation(int32_t point) {
    return in_categories(point, UTF8PROC_CATEGORY_PC, point < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

bool point_is_word(int32_t point) {
    bool is_joiner = point == 0x200C || point == 0x200D;
    bool is_enclosed_letter = (point >= 0x24B6 && point <= 0x24E9) || (point >= 0x1F130 && point <= 0x1F149) ||
                              (point >= 0x1F150 && point <= 0x1F169) || (point >= 0x1F170 && point <= 0x1F189);
    return is_joiner || is_enclosed_letter || utf8proc_category(point) == UTF8PROC_CATEGORY_PC ||
           in_categories(point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL);
}

size_t skip_spaces(Text text, size_t at) {
    for (size_t next = at; next < text.length && point_is_space(next_point(text, &next));)
        at = next;
    return at;
}

size_t skip_spaces_back(Text text, size_t at) {
    for (size_t next = at; next > 0 && point_is_space(previous_point(text, &next));)
        at = next;
    return at;
}
