#include "text/grammar/formats.h"

#include "base/sizes.h"

#define WHOLE(pattern) "^(" pattern ")$"

// RFC 3339, without the year 0 and leap seconds, which most parsers refuse.
#define FOURTH "(0[48]|[2468][048]|[13579][26])"
#define DAY "(0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
#define DATE "(?!0000)(\\d{4}-(" DAY ")|(\\d\\d" FOURTH "|" FOURTH "00)-02-29)"
#define MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" MINUTE ")"
#define COUNT "\\d{1,9}"
#define HOURS "T(" COUNT "H(" COUNT "M(" COUNT "S)?)?|" COUNT "M(" COUNT "S)?|" COUNT "S)"
#define DAYS "(" COUNT "Y(" COUNT "M(" COUNT "D)?)?|" COUNT "M(" COUNT "D)?|" COUNT "D)"

#define HEX "[0-9a-fA-F]"
#define UUID(version, variant) HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"
#define RFC_UUID(version) WHOLE(UUID(version, "[89abAB]"))

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 "(" OCTET "\\.){3}" OCTET
#define GROUP HEX "{1,4}"
#define UP_TO(more) "(" GROUP "(:" GROUP "){0," #more "})?"
#define FIRST(count) "(" GROUP ":){" #count "}:"
#define IPV6                                                                                        \
    "(" GROUP ":){7}" GROUP "|::" UP_TO(6) "|" FIRST(1) UP_TO(5) "|" FIRST(2) UP_TO(4) "|" FIRST(3) \
        UP_TO(3) "|" FIRST(4) UP_TO(2) "|" FIRST(5) UP_TO(1) "|" FIRST(6) UP_TO(0) "|" FIRST(7) "|::ffff:" IPV4
#define IPV4_NETWORK IPV4 "/(3[0-2]|[12]?\\d)"
#define IPV6_NETWORK "(" IPV6 ")/(12[0-8]|1[01]\\d|[1-9]?\\d)"

// Two hyphens after two characters would announce an encoded name.
#define LABEL "(?![^.]{2}--)[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
#define HOST "(" LABEL "\\.)*" LABEL
#define ATOM "[\\w!#$%&'*+/=?^`{|}~-]+"
#define EMAIL ATOM "(\\." ATOM ")*@(" LABEL "\\.)+[a-zA-Z]{2,24}"

// RFC 3986.
#define URI_CHARACTER(more) "([\\w.~!$&'()*+,;=" more "-]|%" HEX HEX ")"
#define SEGMENTS "(/" URI_CHARACTER(":@") "*)*"
#define AUTHORITY "//(" URI_CHARACTER(":") "+@)?" URI_CHARACTER("") "*(:\\d{1,5})?" SEGMENTS
#define QUERY "(\\?" URI_CHARACTER(":@/?") "*)?(#" URI_CHARACTER(":@/?") "*)?"
#define URI "[a-zA-Z][a-zA-Z0-9+.-]{0,31}:(" AUTHORITY "|/?" URI_CHARACTER(":@") "+" SEGMENTS ")" QUERY
#define RELATIVE "(" AUTHORITY "|/(" URI_CHARACTER(":@") "+" SEGMENTS ")?|" URI_CHARACTER("@") "+" SEGMENTS ")?" QUERY

#define POINTER "(/([^/~]|~[01])*)*"
#define BASE64(letter) WHOLE("(" letter "{4})*(" letter "{2}==|" letter "{3}=)?")

static const ValueFormat formats[] = {
    {"date", .pattern = WHOLE(DATE)},
    {"time", .pattern = WHOLE(TIME)},
    {"date-time", .pattern = WHOLE(DATE "T" TIME)},
    {"duration", .pattern = WHOLE("P(" DAYS "(" HOURS ")?|" HOURS "|" COUNT "W)")},
    {"email", WHOLE(EMAIL), .longest = 254},
    {"idn-email", WHOLE(EMAIL), .longest = 254},
    {"name-email", WHOLE("[a-zA-Z]+( [a-zA-Z]+)* <" EMAIL ">|" EMAIL), .longest = 254},
    {"hostname", WHOLE(HOST), .longest = 253},
    {"idn-hostname", WHOLE(HOST), .longest = 253},
    {"ipv4", .pattern = WHOLE(IPV4)},
    {"ipv6", .pattern = WHOLE(IPV6)},
    {"ipvanyaddress", .pattern = WHOLE(IPV4 "|" IPV6)},
    {"ipv4interface", .pattern = WHOLE(IPV4_NETWORK)},
    {"ipv6interface", .pattern = WHOLE(IPV6_NETWORK)},
    {"ipvanyinterface", .pattern = WHOLE(IPV4_NETWORK "|" IPV6_NETWORK)},
    {"uri", .pattern = WHOLE(URI)},
    {"url", .pattern = WHOLE(URI)},
    {"iri", .pattern = WHOLE(URI)},
    {"uri-reference", .pattern = WHOLE(URI "|" RELATIVE)},
    {"iri-reference", .pattern = WHOLE(URI "|" RELATIVE)},
    {"uuid", .pattern = WHOLE(UUID(HEX, HEX))},
    {"uuid1", .pattern = RFC_UUID("1")},
    {"uuid3", .pattern = RFC_UUID("3")},
    {"uuid4", .pattern = RFC_UUID("4")},
    {"uuid5", .pattern = RFC_UUID("5")},
    {"uuid7", .pattern = RFC_UUID("7")},
    {"json-pointer", .pattern = WHOLE(POINTER)},
    {"relative-json-pointer", .pattern = WHOLE("(0|[1-9]\\d{0,8})(#|" POINTER ")")},
    {"byte", .pattern = BASE64("[a-zA-Z0-9+/]")},
    {"base64", .pattern = BASE64("[a-zA-Z0-9+/]")},
    {"int8", .below_zero = 1U << 7, .above_zero = INT8_MAX},
    {"int16", .below_zero = 1U << 15, .above_zero = INT16_MAX},
    {"int32", .below_zero = 1U << 31, .above_zero = INT32_MAX},
    {"int64", .below_zero = 1ULL << 63, .above_zero = INT64_MAX},
    {"uint8", .above_zero = UINT8_MAX},
    {"uint16", .above_zero = UINT16_MAX},
    {"uint32", .above_zero = UINT32_MAX},
    {"uint64", .above_zero = UINT64_MAX},
    {"uint", .above_zero = UINT64_MAX},
    {.name = "binary"},
    {.name = "password"},
    {.name = "path"},
    {.name = "file-path"},
    {.name = "directory-path"},
    {.name = "text"},
    {.name = "textarea"},
    {.name = "markdown"},
    {.name = "enum"},
};

const ValueFormat *value_format_named(Text name) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (text_is(name, formats[i].name))
            return &formats[i];
    return NULL;
}
