/*
 * shared.h
 *	  What the catalog's parts share.
 *
 * The catalog is read as last committed, whatever the isolation level, as PostgreSQL's own is.
 */
#ifndef PIPELINE_SHARED_H
#define PIPELINE_SHARED_H

#include "util/sql.h"

extern bool catalog_installed(void);
extern int32 catalog_era(void);
extern int32 catalog_next_number(void);
extern Oid catalog_function(const char *name);
extern Oid catalog_lookup_unlocked(const char *table, Oid key);
extern List *catalog_rows(const char *table, SqlArg key);
extern SqlRow *catalog_last_row(const char *table, SqlArg key);
extern int catalog_decode(const char *const *names, int count, const char *name);

#endif
