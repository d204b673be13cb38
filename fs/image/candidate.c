#include "image/candidate.h"

#include "base/log.h"
#include "source/folder.h"

#include <stdio.h>

struct candidate *candidate_new(const struct source_file *file, bool is_users, struct error *err)
{
    struct candidate *candidate = allocated(malloc(sizeof *candidate), err);
    if (!candidate)
        return NULL;
    *candidate = (struct candidate){*file, is_users, .references = 1};
    candidate->file.path = strdup(file->path);
    candidate->file.real = strdup(file->real);
    if (candidate->file.path && candidate->file.real)
        return candidate;
    candidate_unref(candidate);
    return allocated(NULL, err);
}

void candidate_unref(struct candidate *candidate)
{
    if (--candidate->references)
        return;
    store_close(candidate->store);
    free(candidate->file.path);
    free(candidate->file.real);
    free(candidate);
}

void candidates_free(struct vector *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        candidate_unref(candidates->items[i]);
    vector_free(candidates);
}

bool candidate_may_recover(const struct candidate *candidate, const struct error *err)
{
    bool is_database = folder_is_user_database(candidate->file.path);
    return err->code == EBUSY || err->code == ESTALE ||
           (err->code == ENOENT && (is_database || candidate->file.replaceable)) ||
           (err->cause == CAUSE_EMPTY && is_database);
}

static bool take_arch(void *target, const struct store_key *key, const struct object_info *info,
                      struct error *err)
{
    (void)info;
    if (target_is_arch(key->arch))
        snprintf(((struct target *)target)->arch, ARCH_SIZE, "%.*s", SPAN_BRIEF(key->arch));
    return refuse(err, ECANCELED);
}

bool candidate_open(struct candidate *candidate, struct error *err)
{
    if (candidate->store)
        return true;
    STORE_NO_WAIT;
    /* A snapshot takes no lock, so MIOpen still removes its WAL when it closes the database. */
    const struct source_file *file = &candidate->file;
    AUTO(cleanup_store)
    struct store *store = store_is_open_here(&file->stamp) ? source_open_store(file, err)
                                                           : source_open_frozen(file, err);
    if (!store)
        return false;
    if (store_traits(store)->immutable)
        store_scan(store, take_arch, &candidate->target, err);
    else if (store_traits(store)->one_arch &&
             !target_of_store(store, file->path, &candidate->target, err))
        return false;
    candidate->store = STEAL(store);
    return true;
}

bool candidate_is_usable(struct candidate *candidate)
{
    struct error err;
    if (candidate->refused || candidate_open(candidate, &err) ||
        candidate_may_recover(candidate, &err))
        return candidate->store != NULL;
    candidate->refused = err.code != ENOMEM && err.code != EMFILE && err.code != ENFILE;
    if (!candidate->warned)
        log_warning("%s", error_message(&err).text);
    candidate->warned = true;
    return false;
}

bool candidate_may_have(struct candidate *candidate, const char *arch)
{
    struct target named;
    if ((candidate->is_users && target_from_file_name(candidate->file.path, &named) &&
         strcmp(named.arch, arch) != 0) ||
        !candidate_is_usable(candidate))
        return false;
    const struct store_traits *traits = store_traits(candidate->store);
    return !store_is_foreign(traits) &&
           (!traits->one_arch || strcmp(candidate->target.arch, arch) == 0);
}
