/*
 * table_formats.c
 *	  Recognizing the folders of Delta, Iceberg and Hudi tables.
 *
 * Such a folder keeps data files that the table has removed or has not committed, and only its log
 * tells which.  To read them all would give rows that the table does not have.
 */
#include "postgres.h"

#include "common/string.h"
#include "miscadmin.h"

#include "files/listing.h"

typedef struct TableFormat
{
	const char *name;
	const char *log;	  /* a folder in the table's, between slashes */
	const char *evidence; /* a glob for a name in it; NULL if any will do */
} TableFormat;

static const TableFormat formats[] = {
	{"Delta", "/_delta_log/"},
	{"Hudi", "/.hoodie/"},
	{"Iceberg", "/metadata/",
	 "{{v,}[0-9]*.metadata.json{,.gz},version-hint.text,snap-*.avro,*-m[0-9]*.avro}"}};

/* The search for the tables of one format. */
typedef struct TableSearch
{
	const FileSearch *files;
	const TableFormat *format;
	Glob *evidence;
	List *tables; /* their folders, each with a slash at the end */
	List *closed; /* the same for the folders in which a log could not be looked for */
} TableSearch;

static bool
starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/* Notes a table if the path is in its log. */
static void
note_table(TableSearch *search, const char *path)
{
	const char *log = search->format->log;

	for (const char *at = strstr(path, log); at != NULL; at = strstr(at + 1, log))
	{
		char *folder;

		if (search->evidence && glob_match(search->evidence, at + strlen(log), false) < 0)
			continue;
		folder = pnstrdup(path, at + 1 - path);
		if (search->tables == NIL || strcmp(llast(search->tables), folder) != 0)
			search->tables = lappend(search->tables, folder);
	}
}

/* These formats keep their rows in Parquet, or else in formats that are not read anyway. */
static bool
is_parquet(const Reader *reader, const char *path)
{
	const char *format = reader_option(reader, "format");

	return pg_str_endswith(path, ".parquet") || (format && strcmp(format, "parquet") == 0);
}

/*
 * Looks for a log in each folder above the file, other than those that it shares with the previous
 * file and those whose logs would be in the listing.
 */
static void
look_above(TableSearch *search, const char *path, const char *previous)
{
	const FileSearch *files = search->files;
	const char *first = path;
	ListCell *lc;

	if (files->store->is_remote)
		first = strstr(path, "://") + strlen("://");
	for (const char *slash = strchr(first, '/'); slash != NULL; slash = strchr(slash + 1, '/'))
	{
		int length = (int) (slash - path);
		List *paths = NIL;
		char *log;

		if (strncmp(path, previous, length + 1) == 0)
			continue;
		log = psprintf("%.*s%s", length, path, search->format->log);
		if (files->store->is_remote && starts_with(log, files->prefix))
			break;
		log[strlen(log) - 1] = '\0';
		if (!files->store->sample(files->reader, log, &paths))
			search->closed = lappend(search->closed, pnstrdup(path, length + 1));
		foreach (lc, paths)
			note_table(search, lfirst(lc));
	}
}

static void
find_tables(TableSearch *search, List *files)
{
	bool is_remote = search->files->store->is_remote;
	const char *previous = "";
	ListCell *lc;

	if (is_remote)
	{
		foreach (lc, search->files->listed)
			note_table(search, ((FileInfo *) lfirst(lc))->path);
	}
	foreach (lc, files)
	{
		const char *path = ((FileInfo *) lfirst(lc))->path;

		CHECK_FOR_INTERRUPTS();
		if (is_remote && !is_parquet(search->files->reader, path))
			continue;
		look_above(search, path, previous);
		previous = path;
	}
}

/* Refuses a Parquet file in the table's folder, or else warns of any other file there. */
static void
check_table(const TableSearch *search, const char *table, List *files)
{
	int length = (int) strlen(table) - 1;
	const char *found = NULL;
	int level = WARNING;
	ListCell *lc;

	/* A path that leads into the log asks for the log's own files. */
	if (starts_with(search->files->prefix, psprintf("%.*s%s", length, table, search->format->log)))
		return;
	foreach (lc, files)
	{
		const char *path = ((FileInfo *) lfirst(lc))->path;

		if (!starts_with(path, table))
			continue;
		found = path;
		if (is_parquet(search->files->reader, path))
		{
			level = ERROR;
			break;
		}
	}
	if (found)
		ereport(
			level, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("file \"%s\" is in the %s table \"%.*s\"", found, search->format->name, length,
				   table),
			errdetail(
				"read_files() does not read the table's log, which tells what files and rows have been removed."),
			errhint("Export the table to plain files, or give a path that leaves it out."));
}

/*
 * Warns of the first Parquet file that is below a log which could not be looked for, and returns
 * whether there is one.  It names the nearest such log.
 */
static bool
warn_of_closed_log(const TableSearch *search, List *files)
{
	ListCell *lc;

	foreach (lc, files)
	{
		const char *path = ((FileInfo *) lfirst(lc))->path;

		CHECK_FOR_INTERRUPTS();
		if (!is_parquet(search->files->reader, path))
			continue;
		for (int i = list_length(search->closed) - 1; i >= 0; i--)
		{
			const char *folder = list_nth(search->closed, i);

			if (!starts_with(path, folder))
				continue;
			ereport(
				WARNING, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("could not tell whether file \"%s\" is in a Delta, Iceberg or Hudi table",
					   path),
				errdetail(
					"Permission to list \"%s%s\" is denied. The file is read, though such a table may have removed its rows.",
					folder, search->format->log + 1),
				errhint(
					"Allow listing _delta_log/, .hoodie/ and metadata/ in each folder above the file."));
			return true;
		}
	}
	return false;
}

/*
 * Refuses those of the FileInfos that are a table's data, whether the table is at the search's
 * path, above it or below it, and warns once if that cannot be told.  The search must have run, and
 * the files must be in its order.
 */
void
check_table_formats(const FileSearch *file_search, List *files)
{
	bool has_warned = false;

	if (files == NIL)
		return;
	for (size_t i = 0; i < lengthof(formats); i++)
	{
		TableSearch search = {file_search, &formats[i]};
		ListCell *lc;

		if (formats[i].evidence)
			search.evidence = glob_compile(formats[i].evidence);
		find_tables(&search, files);
		foreach (lc, search.tables)
		{
			CHECK_FOR_INTERRUPTS();
			check_table(&search, lfirst(lc), files);
		}
		if (!has_warned && search.closed != NIL)
			has_warned = warn_of_closed_log(&search, files);
	}
}
