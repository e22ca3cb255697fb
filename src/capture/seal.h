/*
 * seal.h
 *	  The sequence numbers and the time of a transaction's changes, for change feeds.
 */
#ifndef PIPELINE_SEAL_H
#define PIPELINE_SEAL_H

#include "datatype/timestamp.h"

#include "capture/log.h"

/* A change's step, added to the base, is its sequence number in its era. */
typedef struct Seal
{
	int64 base;
	TimestampTz time;
} Seal;

extern void seal_note(const LogTarget *target, ChangePlace place);
extern CommandId seal_last_command(void);
extern bool seal_is_first_truncate(const LogTarget *target, CommandId command);
extern const LogTarget *seal_next_due(void);
extern Seal seal_begin(const LogTarget *target);
extern void seal_end(const LogTarget *target, Seal seal);
extern void seal_undo_all(void);
extern void seal_forget_all(void);
extern int64 seal_sequence(Seal seal, Stamp stamp, ChangePlace place);

#endif
