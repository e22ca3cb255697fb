/*
 * listing.c
 *	  Which files a path stands for, and what format each is in.
 */
#include "postgres.h"

#include <fnmatch.h>

#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/formatting.h"

#include "files/files.h"

static bool matches_with(const char *pattern, const char *cut, const char *middle, const char *rest,
						 const char *path);

const FileStore *
store_of(const char *path)
{
	if (strncmp(path, "s3://", strlen("s3://")) == 0)
		return &s3_store;
	if (!is_absolute_path(path))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("path \"%s\" is neither absolute nor an s3:// address", path));
	return &local_store;
}

static bool
ends_in(const char *name, int length, const char *ending)
{
	int size = (int) strlen(ending);

	return length >= size && pg_strncasecmp(name + length - size, ending, size) == 0;
}

/* Markers, files that are still being written, and the locks that office programs leave. */
bool
file_name_is_hidden(const char *name, int length)
{
	return name[0] == '.' || (name[0] == '_' && !memchr(name, '=', length)) ||
		   strncmp(name, "~$", 2) == 0 || ends_in(name, length, ".tmp") ||
		   ends_in(name, length, ".part");
}

/* The path up to its first wildcard's folder, without a slash at the end. */
char *
files_root(const Reader *reader)
{
	char *root = pstrdup(reader_option(reader, "path"));
	size_t length = strcspn(root, WILDCARDS);

	while (root[length] != '\0' && length > 0 && root[length] != '/')
		length--;
	while (length > 1 && root[length - 1] == '/')
		length--;
	root[Max(length, 1)] = '\0';
	return root;
}

static bool
has_hidden_part(const char *relative)
{
	for (const char *part = relative + strspn(relative, "/"); *part; part += strspn(part, "/"))
	{
		int length = (int) strcspn(part, "/");

		if (file_name_is_hidden(part, length))
			return true;
		part += length;
	}
	return false;
}

/* fnmatch() knows neither {a,b} nor ** for any number of folders, so those are spelled out. */
static bool
matches(const char *pattern, const char *path)
{
	const char *open = strchr(pattern, '{');
	const char *close = open ? strchr(open, '}') : NULL;
	const char *deep = strstr(pattern, "/**/");
	bool found = false;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (close)
	{
		for (const char *choice = open + 1; !found && choice <= close;
			 choice += strcspn(choice, ",}") + 1)
			found = matches_with(pattern, open, pnstrdup(choice, strcspn(choice, ",}")), close + 1,
								 path);
		return found;
	}
	if (deep == NULL)
		return fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
	return matches_with(pattern, deep, "", deep + 3, path) ||
		   (matches_with(pattern, deep, "/*/*", "", path) &&
			matches_with(pattern, deep, "/*", deep, path));
}

/* With the pattern's text from "cut" on replaced. */
static bool
matches_with(const char *pattern, const char *cut, const char *middle, const char *rest,
			 const char *path)
{
	char *changed = psprintf("%.*s%s%s", (int) (cut - pattern), pattern, middle, rest);
	bool found = matches(changed, path);

	pfree(changed);
	return found;
}

static bool
is_wanted(const Reader *reader, const char *pattern, const char *filter, const char *path,
		  size_t root_length)
{
	if (has_hidden_part(path + root_length) || (pattern && !matches(pattern, path)) ||
		(filter && !matches(filter, strrchr(path, '/') + 1)))
		return false;
	if (!pg_verifymbstr(path, (int) strlen(path), true) || strlen(path) > 2 * MAXPGPATH)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_NAME),
			errmsg(
				"a file under \"%s\" has a name that is too long, or is not in the database's encoding",
				reader_option(reader, "path")),
			errhint("Rename it, or leave it out with pathGlobFilter."));
	return true;
}

/* FileInfos, in no order. */
List *
files_list(const Reader *reader)
{
	char *pattern = pstrdup(reader_option(reader, "path"));
	const char *filter = reader_option(reader, "pathGlobFilter");
	bool is_glob = strpbrk(pattern, WILDCARDS) != NULL;
	char *root = files_root(reader);
	List *files = NIL;
	ListCell *lc;

	if (is_glob && pg_str_endswith(pattern, "/"))
		pattern[strlen(pattern) - 1] = '\0';
	foreach (lc, store_of(root)->list(reader, root))
	{
		if (is_wanted(reader, is_glob ? pattern : NULL, filter, ((FileInfo *) lfirst(lc))->path,
					  strlen(root)))
			files = lappend(files, lfirst(lc));
	}
	return files;
}

const FileFormat *
format_of(const Reader *reader, const char *path)
{
	static const FileFormat *const formats[] = {&csv_format, &json_format, &lines_format,
												&parquet_format};
	const char *chosen = reader_option(reader, "format");
	char *name = asc_tolower(strrchr(path, '/'), strlen(strrchr(path, '/')));
	char *extension;

	if (pg_str_endswith(name, ".gz"))
		name[strlen(name) - strlen(".gz")] = '\0';
	extension = psprintf("%s ", strrchr(name, '.') ? strrchr(name, '.') : name);
	for (size_t i = 0; i < lengthof(formats); i++)
	{
		if (chosen ? strcmp(chosen, formats[i]->name) == 0
				   : strstr(formats[i]->extensions, extension) != NULL)
			return formats[i];
	}
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("the name of file \"%s\" does not tell its format", path),
		errhint(
			"Give format => 'csv', 'json', 'parquet' or 'text', or leave the file out with pathGlobFilter."));
}
