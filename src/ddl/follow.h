/*
 * follow.h
 *	  Following PostgreSQL's own DDL on sources and datasets.
 */
#ifndef PIPELINE_FOLLOW_H
#define PIPELINE_FOLLOW_H

#include "nodes/parsenodes.h"

extern void follow_init(void);

/* follow_alter.c */
extern void follow_alter_start(AlterTableStmt *statement);
extern void follow_alter_end(AlterTableStmt *statement, Oid relid);
extern void follow_rename_column(Oid relid, const char *from, const char *to);
extern void follow_columns(Oid relid);

#endif
