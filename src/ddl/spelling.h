/*
 * spelling.h
 *	  From a query or expression as the user wrote it to one that PostgreSQL can parse.
 */
#ifndef PIPELINE_SPELLING_H
#define PIPELINE_SPELLING_H

#include "ddl/script.h"

/* "* EXCEPT (a, b)" becomes a star on a relation with this name and the exception's number. */
#define EXCEPT_MARKER "* except "

/* Returns the names in each * EXCEPT, as a list of lists of Fragment. */
extern List *respell(SqlText *text, Fragment fragment);

#endif
