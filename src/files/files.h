/*
 * files.h
 *	  read_files(): where files are kept, and the formats that they are in.  See the README here.
 */
#ifndef PIPELINE_FILES_H
#define PIPELINE_FILES_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"

#include "reader/reader.h"

/* The longest line of text, CSV record or JSON object. */
#define MAX_RECORD_MB 64
#define MAX_RECORD_BYTES (MAX_RECORD_MB * 1024 * 1024)

/* A table has room for 1,600 columns, and a few are the reader's own. */
#define MAX_FIELDS 1500

/* The name of the stray field that stands for a JSON record which is no object. */
#define NOT_AN_OBJECT "_not_an_object"

/* A message shows no more of a file's text than this. */
#define MAX_SHOWN_BYTES 200

#define WILDCARDS "*?[{"
#define UTF8_MARK "\xef\xbb\xbf"
#define IS_LINE_END(c) ((c) == '\n' || (c) == '\r')

typedef struct FileInfo
{
	char *path; /* as users see it: absolute, or s3://bucket/key */
	int64 size;
	TimestampTz modified;
	char *version; /* differs if the contents may */
	char *key;	   /* of an object, as its store has it */
	bool is_cold;  /* it is archived, unless it has been restored */
} FileInfo;

/* A file's bytes from the start, up to its size.  All that it holds is freed after an error. */
typedef struct ByteSource ByteSource;
struct ByteSource
{
	int (*read)(ByteSource *source, char *buffer, int size); /* zero at the end */
	void (*close)(ByteSource *source);
	int fd; /* if it is a local file, for reading at any offset; or else -1 */
};

typedef struct FileSearch FileSearch;

/* A file system or an object store.  Each callback checks the current user's rights. */
typedef struct FileStore
{
	bool
		is_remote; /* reading costs a download, and a listing has all that starts with its prefix */

	/* Returns FileInfos for the file at the search's root, or for at least those that it wants. */
	List *(*list)(const FileSearch *search);

	/* Adds the paths of some of what a folder holds.  Returns false if we may not list it. */
	bool (*sample)(const Reader *reader, const char *folder, List **paths);

	/* With "fresh", it updates the FileInfo if the file has changed since it was listed. */
	ByteSource *(*open)(const Reader *reader, FileInfo *file, bool fresh);
} FileStore;

typedef enum FieldKind
{
	FIELD_TEXT,	  /* it may stand for a value of any type */
	FIELD_STRING, /* of JSON's: not for a number or a boolean, unless a column asks for one */
	FIELD_NUMBER,
	FIELD_BOOLEAN,
	FIELD_NESTED,	  /* JSON text */
	FIELD_TYPED,	  /* the text of a value of the field's type */
	FIELD_UNSTORABLE, /* JSON text with an escape that no text can hold, such as \u0000 */
	FIELD_STRAY		  /* something that no column can take; the name says what is wrong */
} FieldKind;

typedef struct Field
{
	const char *name; /* as the file has it */
	char *value;	  /* in the database's encoding, or NULL */
	FieldKind kind;
	Oid type;
	bool is_utc; /* a typed time that is in UTC, though its text has no zone */
} Field;

/* A format's own state follows this. */
typedef struct Records
{
	int count;
	Field *fields;	 /* before the first record, those that a header has named */
	int64 line;		 /* the record's, or its number in a file without lines */
	bool same_names; /* each position has the same name in every record */
} Records;

typedef struct FileInput FileInput;

typedef struct FileFormat
{
	const char *name;
	const char *extensions; /* each with its dot and a space after it */
	bool is_text;			/* it is decoded, and may grow */

	/* "known" has the names of the columns that are wanted, in lower case; NIL when inferring. */
	Records *(*begin)(FileInput *input, List *known);

	/* This is called in a context that lasts for the record.  Errors get the file's name added. */
	bool (*next)(Records *records);
} FileFormat;

/* A file's text in UTF-8, unpacked and without a byte-order mark; or else its bytes. */
struct FileInput
{
	const Reader *reader;
	FileInfo *file;
	const FileFormat *format;
	const Records *folders; /* a Field for each key=value below the reader's path */
	ByteSource *source;
	int64 offset;	 /* how much has been read */
	uint32 checksum; /* of that */
	int64 start;	 /* of the records that are new; a header comes before it */
	int64 end;		 /* nothing is read from here on */
	char last;		 /* the byte before the offset */
	struct Decoder *decoder;
	StringInfoData ahead; /* from its cursor on, peeked at but not read */
};

extern const FileStore local_store;
extern const FileStore s3_store;
extern const FileFormat csv_format;
extern const FileFormat json_format;
extern const FileFormat lines_format;
extern const FileFormat parquet_format;

/* listing.c */
extern char *files_root(const Reader *reader);
extern const char *files_relative_path(const Reader *reader, const char *path);
extern const FileStore *store_of(const char *path);

/* local.c */
extern void local_recall_version(FileInfo *file, const char *version);

/* names.c */
extern bool file_name_is_hidden(const char *name, int length);
extern char *field_trimmed(const char *name);
extern char *field_folded(const char *name);
extern char *field_key(const char *name);

/* s3.c */
extern char *s3_key_suffix(const Reader *reader);
extern bool s3_starts_as(const Reader *reader, FileInfo *file, const char *etag, int64 size);
extern bool s3_is_archived(const Reader *reader, const FileInfo *file);
extern List *s3_without_archived(const Reader *reader, List *files);

/* input.c */
extern FileInput *input_open(const Reader *reader, FileInfo *file, const FileFormat *format,
							 bool fresh);
extern int input_peek(FileInput *input, int size, char **bytes);
extern int input_read(FileInput *input, char *buffer, int size);
extern int input_peek_line(FileInput *input, int64 line, char **bytes);
extern void input_verify(FileInput *input, const char *bytes, int length);
extern void input_skip_mark(FileInput *input);
extern void input_skip_line_end(FileInput *input);
extern int64 input_skip_to(FileInput *input, int64 offset);
extern void input_close(FileInput *input);
extern void refuse_long_record(FileInput *input, int64 line, const char *hint);

#endif
