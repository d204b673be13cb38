/*
 * libstdc++'s types as they lie in memory, which its ABI fixes. With the real ones this library
 * would need a libstdc++ as new as the compiler's, and would bring it into every program.
 *
 * None can be copied, so each is returned through a hidden pointer, like the type it stands for.
 * None has a destructor: what is made here goes to MIOpen, which frees it.
 */
#pragma once

extern "C" {
#include "preload/cache.h"
}

/* std::string with _GLIBCXX_USE_CXX11_ABI=1. */
class String
{
    char *data;
    size_t size;
    union {
        size_t capacity;
        char local[16];
    };

  public:
    static constexpr size_t header = 0;

    String() : data(local), size(0), local{}
    {
    }
    explicit String(const loaded &from) : data(from.code), size(from.size), capacity(from.capacity)
    {
    }
    String(const String &) = delete;

    span bytes() const
    {
        return {data, size};
    }
};

/* std::string with _GLIBCXX_USE_CXX11_ABI=0: a pointer to shared bytes that follow a header. */
class OldString
{
    struct Header {
        size_t size;
        size_t capacity;
        int other_owners;
    };
    Header *after;

  public:
    static constexpr size_t header = sizeof(Header);

    OldString()
    {
        /* So many owners that it is never freed. The second header is its NUL. */
        static Header empty[2] = {{0, 0, 1 << 30}, {}};
        after = &empty[1];
    }
    explicit OldString(const loaded &from) : after(reinterpret_cast<Header *>(from.code))
    {
        after[-1] = {from.size, from.capacity, 0};
    }
    OldString(const OldString &) = delete;

    span bytes() const
    {
        return {reinterpret_cast<const char *>(after), after[-1].size};
    }
};

/* std::vector<char>. */
class Vector
{
    char *begin = nullptr;
    char *end = nullptr;
    char *limit = nullptr;

  public:
    static constexpr size_t header = 0;

    Vector() = default;
    explicit Vector(const loaded &from)
        : begin(from.code), end(begin + from.size), limit(begin + from.capacity + 1)
    {
    }
    Vector(const Vector &) = delete;

    span bytes() const
    {
        (void)limit; /* Only MIOpen reads it, and gcc 10 refuses [[maybe_unused]] on a field. */
        return {begin, static_cast<size_t>(end - begin)};
    }
};

/* The start of miopen::TargetProperties. */
template <class Text> struct Target {
    Text name;
    Text arch;

    span bytes() const
    {
        return arch.bytes();
    }
};
