/*
 * rewritten.h
 *	  Noticing that a refresh reads a table which was rewritten after its snapshot.
 */
#ifndef PIPELINE_REWRITTEN_H
#define PIPELINE_REWRITTEN_H

typedef struct RewriteWatch
{
	Oid found; /* the table, or InvalidOid */
} RewriteWatch;

extern RewriteWatch *rewritten_watch(RewriteWatch *watch);
extern void rewritten_check(const RewriteWatch *watch);

#endif
