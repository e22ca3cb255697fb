# A row's sequence numbers follow the order in which writers got it, not the order in which they began.

setup
{
    CREATE TABLE source (id int PRIMARY KEY, v text);
    INSERT INTO source VALUES (1, 'start'), (2, 'start');
    SELECT FROM pipeline.execute('CREATE STREAMING TABLE feed AS SELECT * FROM STREAM(source) WITH (READCHANGEFEED)');
}
teardown { DROP TABLE feed; DROP TABLE source; }

session early
step early_begin   { BEGIN; UPDATE source SET v = 'other' WHERE id = 2; }
step early_update  { UPDATE source SET v = 'early' WHERE id = 1; }
step early_start   { BEGIN; }
step early_again   { UPDATE source SET v = 'again' WHERE id = 1; }
step early_refresh { SELECT rows_inserted FROM pipeline.refresh('feed'); }
step early_commit  { COMMIT; }
step early_prepare { PREPARE TRANSACTION 'feed'; }
step early_finish  { COMMIT PREPARED 'feed'; }

session late
step late_begin  { BEGIN; UPDATE source SET v = 'late' WHERE id = 1; }
step late_commit { COMMIT; }

# Many commands that write no WAL lie between its changes.
step late_long
{
    CREATE TEMPORARY TABLE scratch (n int) ON COMMIT DROP;
    DO $$ BEGIN FOR n IN 1..20000 LOOP INSERT INTO scratch VALUES (n); END LOOP; END $$;
    UPDATE source SET v = 'later' WHERE id = 1;
}

session reader
step refresh { SELECT rows_inserted FROM pipeline.refresh('feed'); }
step reload  { SELECT technique FROM pipeline.refresh('feed', full_refresh => true, allow_data_loss => true); }
step reset   { SELECT FROM pipeline.reset_checkpoint('feed', 'feed'); }
step other   { UPDATE source SET v = 'other' WHERE id = 2; }
step look
{
    SELECT string_agg(v, ' ' ORDER BY _change_sequence) AS history, count(DISTINCT _change_sequence) AS numbers
    FROM feed WHERE id = 1 AND _change_type <> 'update_preimage';
}

permutation early_begin late_begin early_update late_long late_commit early_commit refresh look
permutation early_begin early_refresh late_begin late_commit early_update early_commit refresh look

# The change has its number before the full refresh, which does not see it.
permutation early_begin early_update early_prepare reload early_finish refresh look

# The changes have their numbers before another that is read, and still follow the row that a reset gives again.
permutation late_begin late_commit early_start early_update early_again early_prepare other refresh reset refresh early_finish refresh look
