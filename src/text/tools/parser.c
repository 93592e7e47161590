#include "text/tools/parser.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/sizes.h"
#include "text/tools/calls.h"

// Reading a long call again after every token would take quadratic time, so it must first grow by this part.
enum { RETRY_FRACTION = 32 };
// No Harmony header without a recipient has this many bytes.
enum { LONGEST_HEADER = 64 };

ReplyParser reply_parser(const ReplyPlan *plan, uint64_t identity, ReplySink *sink, void *context) {
    ReplyParser parser = {plan, sink, context, identity, .state = PARSE_OPENING};
    if (plan->style && plan->style->has_channels && plan->thinking == THINKING_MAY_BEGIN)
        parser.state = PARSE_HEADER;
    else if (plan->thinking == THINKING_HAS_BEGUN)
        parser.state = PARSE_THINKING;
    else if (!plan->style || plan->continues)
        parser.state = PARSE_CONTENT;
    parser.trims = !plan->continues && parser.state == PARSE_THINKING;
    return parser;
}

void reply_parser_free(ReplyParser *parser) {
    buffer_free(&parser->pending);
    buffer_free(&parser->blanks);
}

static Scanner undecided(const ReplyParser *parser) {
    return (Scanner){.text = text_slice(buffer_text(&parser->pending), parser->start, parser->pending.length)};
}

static bool must_wait(const ReplyParser *parser, const Scanner *scanner) {
    return scanner->is_starved && !parser->is_final;
}

static Text marker(const ReplyParser *parser, const char *spelling) {
    return reply_plan_marker(parser->plan, spelling);
}

static bool has_channels(const ReplyParser *parser) {
    return parser->plan->style && parser->plan->style->has_channels;
}

// Text

// Takes `length` bytes as text. White space at the end waits, if it may turn out to stand before a marker.
static void say(ReplyParser *parser, int kind, size_t length) {
    Text text = text_slice(undecided(parser).text, 0, length), words = text_trim(text);
    parser->start += length;
    if (parser->trims)
        text = text_slice(text, (size_t)(words.data - text.data), length);
    size_t end = text.length;
    if (kind == INLAY_EVENT_REASONING || parser->plan->tools || parser->state != PARSE_CONTENT)
        end = words.length ? (size_t)(words.data - text.data) + words.length : 0;
    if (end) {
        append_unmarked(&parser->blanks, text_slice(text, 0, end));
        if (parser->blanks.length)
            parser->sink(parser->context, kind, 0, buffer_text(&parser->blanks));
        buffer_truncate(&parser->blanks, 0);
        parser->trims = false;
        *(kind == INLAY_EVENT_CONTENT ? &parser->has_content : &parser->has_reasoning) = true;
    }
    buffer_append_text(&parser->blanks, text_slice(text, end, text.length));
}

// Passes a marker, and drops the white space on both sides of it.
static bool enter(ReplyParser *parser, ParseState state, size_t length) {
    parser->start += length;
    parser->state = state;
    parser->trims = true;
    buffer_truncate(&parser->blanks, 0);
    if (state == PARSE_THINKING ? parser->has_reasoning : parser->has_content)
        buffer_print(&parser->blanks, "\n\n");
    return true;
}

// Says all that comes before the first of the markers. Gives its index, or -1 if more text is needed.
static int say_until(ReplyParser *parser, int kind, const Text *markers, int count) {
    Scanner scanner = undecided(parser);
    int found = -1;
    for (; scanner.at < scanner.text.length; scanner.at++) {
        for (int i = 0; i < count && found < 0; i++)
            found = markers[i].length && scan_sees(&scanner, markers[i]) ? i : -1;
        if (found >= 0 || must_wait(parser, &scanner))
            break;
    }
    say(parser, kind, scanner.at);
    return found;
}

// Calls

static void announce(ReplyParser *parser, const CallReader *reader, Call call) {
    int index = parser->call_count++;
    char json[MAX_TOOL_NAME + 64]; // A name needs no escapes.
    snprintf(json, sizeof json, "{\"id\":\"call_%016" PRIx64 "\",\"name\":\"%s\"}",
             XXH3_64bits_withSeed(&index, sizeof index, parser->identity), call.name);
    parser->sink(parser->context, INLAY_EVENT_TOOL_CALL, index, text_of(json));
    parser->sink(parser->context, INLAY_EVENT_ARGUMENTS, index,
                 text_slice(buffer_text(&reader->arguments), call.arguments.start, call.arguments.end));
}

static void accept_calls(ReplyParser *parser, const CallReader *reader) {
    bool calls_once = parser->plan->calls_once;
    for (size_t i = 0; i < BUFFER_COUNT(&reader->calls, Call) && !(calls_once && i); i++)
        announce(parser, reader, BUFFER_ITEMS(&reader->calls, Call)[i]);
    enter(parser, calls_once ? PARSE_DONE : PARSE_AFTER_CALL, reader->scanner.at);
}

// What was read becomes content, so that a call quoted inside a broken one is not taken for a call.
static void reject_call(ReplyParser *parser, const Scanner *scanner) {
    parser->state = PARSE_CONTENT;
    say(parser, INLAY_EVENT_CONTENT, scanner->is_starved ? scanner->text.length : scanner->at);
}

static bool wait_for_growth(ReplyParser *parser) {
    size_t length = undecided(parser).text.length;
    parser->retry_at = length + length / RETRY_FRACTION;
    return false;
}

// Reads the header of a Harmony message, whose recipient may stand before or after its channel.
static bool read_recipient(CallReader *reader) {
    Scanner header = {0};
    Text before;
    return scan_until(&reader->scanner, reply_plan_marker(reader->plan, HARMONY_MESSAGE), &header.text) &&
           scan_until(&header, text_of(HARMONY_RECIPIENT), &before) && read_tool_name(reader, &header);
}

static bool parse_call(ReplyParser *parser) {
    CallReader reader = {parser->plan, undecided(parser), .ends_turn = parser->ends_turn};
    bool is_valid = (!parser->plan->style->format->has_recipient || read_recipient(&reader)) &&
                    read_calls(&reader, parser->first_piece);
    bool waits = must_wait(parser, &reader.scanner);
    if (!waits && is_valid && !reader.arguments.failed)
        accept_calls(parser, &reader);
    else if (!waits)
        reject_call(parser, &reader.scanner);
    parser->failed |= !call_reader_free(&reader);
    return !waits || wait_for_growth(parser);
}

static bool begin_call(ReplyParser *parser, int first_piece) {
    parser->state = PARSE_CALL;
    parser->first_piece = first_piece;
    return true;
}

// The other states. Each is true if it has moved on, and false if it needs more text.

// Whether anything but white space has come. The white space is set aside.
static bool pass_blanks(ReplyParser *parser) {
    Scanner scanner = undecided(parser);
    say(parser, INLAY_EVENT_CONTENT, scan_blanks(&scanner).length);
    return !scanner.is_starved;
}

static bool parse_opening(ReplyParser *parser) {
    const ThinkingTags *tags = parser->plan->style->thinking;
    if (!pass_blanks(parser))
        return false;
    Scanner scanner = undecided(parser);
    bool thinks = scan_text(&scanner, marker(parser, tags->opener));
    if (thinks)
        scan_text(&scanner, text_of(tags->label));
    if (must_wait(parser, &scanner))
        return false;
    parser->state = PARSE_LEADING;
    return !thinks || enter(parser, PARSE_THINKING, scanner.at);
}

static bool parse_thinking(ReplyParser *parser) {
    Text closer = marker(parser, has_channels(parser) ? HARMONY_END : parser->plan->style->thinking->closer);
    return say_until(parser, INLAY_EVENT_REASONING, &closer, 1) == 0 &&
           enter(parser, has_channels(parser) ? PARSE_HEADER : PARSE_LEADING, closer.length);
}

static bool parse_leading(ReplyParser *parser) {
    const CallFormat *format = parser->plan->style->format;
    if (!pass_blanks(parser))
        return false;
    Scanner scanner = undecided(parser);
    bool calls = parser->plan->tools && !format->has_recipient &&
                 scan_sees(&scanner, marker(parser, format_has_opener(format) ? format->pieces[0].text : "{"));
    if (must_wait(parser, &scanner))
        return false;
    parser->state = PARSE_CONTENT;
    return !calls || begin_call(parser, 0);
}

static bool parse_content(ReplyParser *parser) {
    enum { OPENER, SECOND_OPENER, MESSAGE_END, MARKER_COUNT };
    const ReplyPlan *plan = parser->plan;
    Text markers[MARKER_COUNT] = {{0}};
    // An answer in JSON may quote a call.
    const CallFormat *format = plan->tools && (!plan->has_schema || parser->call_count) ? plan->style->format : NULL;
    if (format && format_has_opener(format))
        markers[OPENER] = marker(parser, format->pieces[0].text);
    if (format && format->second_start && !plan->has_strict_tool) // A grammar watches only for the first.
        markers[SECOND_OPENER] = marker(parser, format->pieces[format->second_start].text);
    if (has_channels(parser))
        markers[MESSAGE_END] = marker(parser, HARMONY_END);
    int found = say_until(parser, INLAY_EVENT_CONTENT, markers, MARKER_COUNT);
    if (found == MESSAGE_END)
        return enter(parser, PARSE_HEADER, markers[found].length);
    return found >= 0 && format && begin_call(parser, found == OPENER ? 0 : format->second_start);
}

static bool parse_after_call(ReplyParser *parser) {
    const CallFormat *format = parser->plan->style->format;
    if (!pass_blanks(parser))
        return false;
    Scanner scanner = undecided(parser);
    if (format->handover && scan_text(&scanner, marker(parser, format->handover)))
        return enter(parser, PARSE_DONE, scanner.at);
    if (has_channels(parser) && scan_text(&scanner, marker(parser, HARMONY_END)))
        return enter(parser, PARSE_HEADER, scanner.at);
    if (!format_has_opener(format))
        scan_byte(&scanner, ';'); // Llama's way of making several calls.
    return !must_wait(parser, &scanner) && enter(parser, PARSE_LEADING, scanner.at);
}

static bool parse_header(ReplyParser *parser) {
    if (!pass_blanks(parser))
        return false;
    Scanner scanner = undecided(parser);
    Text header = {0};
    bool is_header =
        (scan_sees(&scanner, marker(parser, HARMONY_START)) || scan_sees(&scanner, marker(parser, HARMONY_CHANNEL)) ||
         scan_sees(&scanner, marker(parser, HARMONY_MESSAGE)) || scan_sees(&scanner, text_of("to="))) &&
        scan_until(&scanner, marker(parser, HARMONY_MESSAGE), &header);
    if (must_wait(parser, &scanner))
        return wait_for_growth(parser);
    if (!is_header && scanner.is_starved && !parser->ends_turn && !text_holds(scanner.text, "to=") &&
        scanner.text.length < LONGEST_HEADER) // A limit cut the reply between two messages.
        return enter(parser, PARSE_DONE, scanner.text.length);
    if (is_header && !text_holds(header, "to="))
        return enter(parser, text_holds(header, "analysis") ? PARSE_THINKING : PARSE_LEADING, scanner.at);
    enter(parser, PARSE_CONTENT, 0);
    return !is_header || !parser->plan->tools || !parser->plan->style->format->has_recipient || begin_call(parser, 0);
}

static bool parse_done(ReplyParser *parser) {
    parser->start = parser->pending.length;
    return false;
}

static bool parse(ReplyParser *parser) {
    static bool (*const steps[])(ReplyParser *) = {
        [PARSE_OPENING] = parse_opening, [PARSE_THINKING] = parse_thinking, [PARSE_LEADING] = parse_leading,
        [PARSE_CONTENT] = parse_content, [PARSE_CALL] = parse_call,         [PARSE_AFTER_CALL] = parse_after_call,
        [PARSE_HEADER] = parse_header,   [PARSE_DONE] = parse_done};
    parser->retry_at = 0;
    while (steps[parser->state](parser))
        continue;
    buffer_drop_front(&parser->pending, parser->start);
    parser->start = 0;
    return !parser->failed && !parser->blanks.failed;
}

bool reply_parser_push(ReplyParser *parser, Text text) {
    return buffer_append_text(&parser->pending, text) && (parser->pending.length < parser->retry_at || parse(parser));
}

bool reply_parser_finish(ReplyParser *parser, bool ends_turn) {
    parser->is_final = true;
    parser->ends_turn = ends_turn;
    bool parsed = parse(parser);
    if (parser->blanks.length && !parser->trims && parser->state != PARSE_THINKING)
        parser->sink(parser->context, INLAY_EVENT_CONTENT, 0, buffer_text(&parser->blanks));
    parser->state = PARSE_DONE;
    return parsed;
}
