/*
 * grants.h
 *	  Listing the privileges that have been granted on a relation.
 */
#ifndef PIPELINE_GRANTS_H
#define PIPELINE_GRANTS_H

#include "nodes/parsenodes.h"

extern List *grantees_of(Oid relid, AclMode rights);
extern List *grantees_of_schema(Oid schema, Oid owner, AclMode rights);
extern const char *grantee_sql(Oid role);

#endif
