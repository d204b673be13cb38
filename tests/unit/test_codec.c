#include "base/bounds.h"
#include "base/codec.h"
#include "unit.h"

#include <bzlib.h>
#include <pthread.h>
#include <sys/resource.h>
#include <zlib.h>
#include <zstd.h>

static const enum codec codecs[] = {CODEC_BZIP2, CODEC_ZSTD, CODEC_ZLIB};
static char plain[3000];
static const struct span sample = {plain, sizeof plain};

static int fill_sample(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof plain; i++)
        plain[i] = (char)(rand_r(&seed) % 7);
    return 0;
}

/* With the library itself. Valid until the next call. */
static struct span compressed(enum codec codec)
{
    static char out[2 * sizeof plain];
    if (codec == CODEC_ZSTD)
        return (struct span){out, ZSTD_compress(out, sizeof out, plain, sizeof plain, 3)};
    if (codec == CODEC_ZLIB) {
        uLongf size = sizeof out;
        assert_int_equal(compress((Bytef *)out, &size, (Bytef *)plain, sizeof plain), Z_OK);
        return (struct span){out, size};
    }
    unsigned size = sizeof out;
    assert_int_equal(BZ2_bzBuffToBuffCompress(out, &size, plain, sizeof plain, 9, 0, 0), BZ_OK);
    return (struct span){out, size};
}

static bool decodes_to_sample(enum codec codec, struct span input)
{
    AUTO_BUFFER struct buffer out = {0};
    struct error err;
    return codec_decode(codec, input, sample.size, &out, &err) &&
           span_equal(buffer_span(&out), sample);
}

static void assert_refused(enum codec codec, struct span input, size_t size, const char *words)
{
    AUTO_BUFFER struct buffer out = {0};
    struct error err;
    assert_false(codec_decode(codec, input, size, &out, &err));
    assert_int_equal(err.code, EIO);
    assert_int_equal(out.size, 0);
    if (!strstr(error_message(&err).text, words) ||
        !strstr(error_message(&err).text, codec_name(codec)))
        fail_msg("'%s' lacks '%s' or the codec", error_message(&err).text, words);
}

static void each_codec_gives_back_the_bytes(void **state)
{
    (void)state;
    assert_true(decodes_to_sample(CODEC_RAW, sample));
    for (size_t i = 0; i < COUNT_OF(codecs); i++)
        assert_true(decodes_to_sample(codecs[i], compressed(codecs[i])));
}

static void the_codec_is_told_from_the_first_bytes(void **state)
{
    (void)state;
    assert_int_equal(codec_detect(compressed(CODEC_BZIP2)), CODEC_BZIP2);
    assert_int_equal(codec_detect(compressed(CODEC_ZSTD)), CODEC_ZSTD);
    const char *raw[] = {"", "BZh", "BZh0", "BZhello", "\177ELF"};
    for (size_t i = 0; i < COUNT_OF(raw); i++)
        assert_int_equal(codec_detect(span_of(raw[i])), CODEC_RAW);
}

static void every_prefix_of_a_stream_is_cut_off(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        struct span whole = compressed(codecs[i]);
        for (size_t size = 0; size < whole.size; size++)
            assert_refused(codecs[i], span_head(whole, size), sample.size, "cut off");
    }
}

static void a_wrong_size_is_named_as_longer_or_shorter(void **state)
{
    (void)state;
    for (enum codec codec = CODEC_RAW; codec <= CODEC_ZLIB; codec++) {
        struct span input = codec == CODEC_RAW ? sample : compressed(codec);
        assert_refused(codec, input, 0, "longer");
        assert_refused(codec, input, sample.size - 1, "longer");
        assert_refused(codec, input, sample.size + 1, "shorter");
        assert_refused(codec, input, OBJECT_MAX + 1, "limit");
    }
}

static void other_bytes_are_corrupt(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(codecs); i++)
        assert_refused(codecs[i], span_of("no stream of any kind"), sample.size, "corrupt");
}

static void a_false_size_costs_no_memory(void **state)
{
    (void)state;
    struct rusage before;
    struct rusage after;
    getrusage(RUSAGE_SELF, &before);
    assert_refused(CODEC_BZIP2, compressed(CODEC_BZIP2), OBJECT_MAX, "shorter");
    getrusage(RUSAGE_SELF, &after);
    /* AddressSanitizer's shadow of the allocation takes an eighth. */
    assert_in_range(after.ru_maxrss - before.ru_maxrss, 0, OBJECT_MAX / 2 / 1024);
}

static void *decode_zstd_twice(void *input)
{
    bool first = decodes_to_sample(CODEC_ZSTD, *(struct span *)input);
    return first && decodes_to_sample(CODEC_ZSTD, *(struct span *)input) ? input : NULL;
}

static void threads_decode_zstd_side_by_side(void **state)
{
    (void)state;
    struct span input = compressed(CODEC_ZSTD);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, decode_zstd_twice, &input), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

static void what_we_compress_reads_back_with_the_call_that_miopen_makes(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer out = {0};
    struct error err;
    assert_true(codec_bzip2(sample, 9, &out, &err));
    assert_in_range(out.size, 1, sample.size - 1);
    char back[sizeof plain];
    unsigned size = sizeof back;
    assert_int_equal(BZ2_bzBuffToBuffDecompress(back, &size, out.data, (unsigned)out.size, 0, 0),
                     BZ_OK);
    assert_true(span_equal((struct span){back, size}, sample));
}

static void bytes_that_do_not_shrink_stay_raw(void **state)
{
    (void)state;
    struct span inputs[] = {span_of(""), span_of("x"), compressed(CODEC_ZSTD)};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        AUTO_BUFFER struct buffer out = {0};
        struct error err;
        assert_true(codec_bzip2(inputs[i], 9, &out, &err));
        assert_int_equal(out.size, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_codec_gives_back_the_bytes),
        cmocka_unit_test(the_codec_is_told_from_the_first_bytes),
        cmocka_unit_test(every_prefix_of_a_stream_is_cut_off),
        cmocka_unit_test(a_wrong_size_is_named_as_longer_or_shorter),
        cmocka_unit_test(other_bytes_are_corrupt),
        cmocka_unit_test(a_false_size_costs_no_memory),
        cmocka_unit_test(threads_decode_zstd_side_by_side),
        cmocka_unit_test(what_we_compress_reads_back_with_the_call_that_miopen_makes),
        cmocka_unit_test(bytes_that_do_not_shrink_stay_raw),
    };
    return cmocka_run_group_tests(tests, fill_sample, NULL);
}
