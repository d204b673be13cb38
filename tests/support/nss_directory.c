/*
 * An NSS module that plays LDAP: it knows the user "remote", who is in the group "team". Like real
 * modules it has thread-local data, on which a static program that loads it crashes.
 */
#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define REMOTE 23458
#define TEAM 23459

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*): glibc looks these names up
static _Thread_local volatile unsigned lookups;

static enum nss_status answer(bool known)
{
    lookups++;
    return known ? NSS_STATUS_SUCCESS : NSS_STATUS_NOTFOUND;
}

static enum nss_status give_user(bool known, struct passwd *user)
{
    static char name[] = "remote", none[] = "", home[] = "/opt/remote";
    *user = (struct passwd){name, none, REMOTE, REMOTE, none, home, none};
    return answer(known);
}

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(readability-non-const-parameter,misc-unused-parameters)

enum nss_status _nss_directory_getpwuid_r(uid_t uid, struct passwd *user, char *room, size_t size,
                                          int *error)
{
    return give_user(uid == REMOTE, user);
}

enum nss_status _nss_directory_getpwnam_r(const char *name, struct passwd *user, char *room,
                                          size_t size, int *error)
{
    return give_user(strcmp(name, "remote") == 0, user);
}

enum nss_status _nss_directory_getgrnam_r(const char *name, struct group *group, char *room,
                                          size_t size, int *error)
{
    static char team[] = "team", none[] = "", *members[] = {NULL};
    *group = (struct group){team, none, TEAM, members};
    return answer(strcmp(name, team) == 0);
}

enum nss_status _nss_directory_initgroups_dyn(const char *name, gid_t primary, long *count,
                                              long *room, gid_t **groups, long limit, int *error)
{
    bool known = strcmp(name, "remote") == 0 && *count < *room;
    if (known)
        (*groups)[(*count)++] = TEAM;
    return answer(known);
}

// NOLINTEND(readability-non-const-parameter,misc-unused-parameters)
// NOLINTEND(*-reserved-identifier,cert-dcl*)
