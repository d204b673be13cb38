#include "kdb/run/fft.h"

#include "base/filesystem.h"
#include "base/log.h"
#include "base/path.h"
#include "kdb/run/check.h"
#include "store/formats/rocfft_cache.h"

struct row_count {
    struct rocfft_cache *cache;
    struct digest_set *earlier;
    struct census *census;
};

static bool count_row(void *context, const struct store_key *key, const struct object_info *info,
                      struct error *err)
{
    (void)info;
    const struct row_count *count = context;
    uint64_t digest = rocfft_digest(key);
    digest_set_add(&count->census->rows, digest);
    return !count->earlier || digest_set_has(count->earlier, digest) ||
           rocfft_cache_is_copy(count->cache, key->id) || census_add_new(count->census, key, err);
}

static bool scan(const char *path, struct row_count count, struct error *err)
{
    AUTO(rocfft_cache_close) struct rocfft_cache *cache = rocfft_cache_open(path, false, err);
    count.cache = cache;
    return cache ? rocfft_cache_scan(cache, count_row, &count, err) : err->code == ENOENT;
}

void fft_census(const struct run_config *config, struct digest_set *earlier, struct census *census)
{
    struct error ignored;
    census->busy = config->rocfft &&
                   !scan(config->rocfft, (struct row_count){NULL, earlier, census}, &ignored);
}

/* Many scripts name /dev/null. A file on a network is shared already. */
static bool is_local_file(const char *path)
{
    struct stat status;
    return (stat(path, &status) == 0 ? S_ISREG(status.st_mode) : errno == ENOENT) &&
           !filesystem_network_kind(path);
}

bool fft_place(struct run_config *config, struct error *err)
{
    const char *given = config->model.rocfft_cache;
    if (given) {
        /* SQLite takes ":memory:" for no file. */
        AUTO_FREE char *path = given[0] && given[0] != ':' ? path_absolute(given) : NULL;
        config->rocfft = path && is_local_file(path) ? STEAL(path) : NULL;
        return true;
    }
    config->rocfft = allocated(path_join(config->userdb, ROCFFT_IN_USERDB), err);
    struct error why;
    struct stamp stamp = {0};
    AUTO(census_free) struct census census = {0};
    if (config->rocfft && stamp_take(config->rocfft, &stamp) &&
        !scan(config->rocfft, (struct row_count){.census = &census}, &why) &&
        why.cause == CAUSE_DAMAGED &&
        !check_set_file_aside(config, config->rocfft, &stamp, "rocFFT cannot use it", &why))
        log_warning("%s", error_message(&why).text);
    return config->rocfft != NULL;
}
