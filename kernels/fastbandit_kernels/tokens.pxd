"""Steps through a line of text that ends with a line feed. Spaces and '|' part its tokens."""


cdef inline bint is_digit(char c) noexcept:
    return <unsigned char>(c - c"0") < 10


cdef inline bint is_space(char c) noexcept:
    return c == b" " or c == b"\r" or c == b"\t"


cdef inline bint ends_token(char c) noexcept:
    return c == b" " or c == b"\n" or c == b"|" or c == b"\r" or c == b"\t"


cdef inline const char* skip_spaces(const char* at) noexcept:
    while is_space(at[0]):
        at += 1
    return at


cdef inline const char* token_end(const char* at) noexcept:
    while not ends_token(at[0]):
        at += 1
    return at


cdef inline str quoted(const char* at):
    if at[0] == b"\n":
        return "the end of the line"
    return repr(at[:min(token_end(at + 1) - at, 40)].decode("utf-8", "replace"))


cdef inline object expected(str what, const char* at):
    return ValueError(f"expected {what}, got {quoted(at)}")


cdef inline const char* line_end(const char* at) noexcept:
    while at[0] != b"\n":
        at += 1
    return at
