/*
 * access.h
 *	  Who can read the copies of rows that the extension keeps.
 */
#ifndef PIPELINE_ACCESS_H
#define PIPELINE_ACCESS_H

extern void access_close(Oid table);
extern void access_sync_log(Oid source);
extern void access_sync_state_table(Oid dataset, Oid table);
extern void access_sync_state(Oid dataset);
extern void access_follow(Oid relid);
extern bool access_owner_reads_sources(Oid dataset);
extern ErrorData *access_censor_error(Oid subject, const ErrorData *error);

#endif
