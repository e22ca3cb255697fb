/*
 * states.c
 *	  The catalog of what the state tables of flows hold.
 */
#include "postgres.h"

#include "nodes/value.h"

#include "catalog/shared.h"
#include "catalog/states.h"

enum StateColumn
{
	STATE_RELATION,
	STATE_SIGNATURE,
	STATE_LABELS
};

/* Returns NULL if the catalog does not know the table, as before its dataset is migrated. */
StateLayout *
state_layout_find(Oid table)
{
	SqlRow *row = catalog_is_current() ? catalog_last_row("state", arg_relation(table)) : NULL;
	StateLayout *layout;
	ListCell *lc;

	if (row == NULL)
		return NULL;
	layout = palloc0(sizeof(StateLayout));
	layout->signature = row_text(row, STATE_SIGNATURE);
	layout->unlabelled = row_is_null(row, STATE_LABELS);
	foreach (lc, row_texts(row, STATE_LABELS))
		layout->labels = lappend(layout->labels, makeString(lfirst(lc)));
	return layout;
}

/* Records or replaces the table's layout.  The caller has locked its dataset. */
void
state_layout_save(Oid table, const char *signature, List *labels)
{
	List *texts = NIL;
	ListCell *lc;

	foreach (lc, labels)
		texts = lappend(texts, strVal(lfirst(lc)));
	state_layout_forget(table);
	catalog_insert("state", arg_relation(table), arg_text(signature), arg_texts(texts));
}

/*
 * Returns whether the table has this layout.  One without labels is taken to, and gets them; the
 * caller has locked its dataset, and has seen that the types of its columns agree.
 */
bool
state_layout_confirm(Oid table, const char *signature, List *labels)
{
	StateLayout *stored = state_layout_find(table);

	if (stored == NULL)
		return false;
	if (!stored->unlabelled)
		return strcmp(stored->signature, signature) == 0 && equal(stored->labels, labels);
	/* In format 1, only stages had a signature. */
	if (stored->signature[0] != '\0' && strcmp(stored->signature, signature) != 0)
		return false;
	state_layout_save(table, signature, labels);
	return true;
}

/* Returns a label such as "key 1 of 2" for the item with that index. */
Node *
state_label(const char *what, int index, int count)
{
	Assert(index >= 0 && index < count);
	return (Node *) makeString(psprintf("%s %d of %d", what, index + 1, count));
}

/* Returns the labels for all of that many items. */
List *
state_labels(const char *what, int count)
{
	List *labels = NIL;

	for (int i = 0; i < count; i++)
		labels = lappend(labels, state_label(what, i, count));
	return labels;
}

/* Does nothing if the relation is not a state table. */
void
state_layout_forget(Oid table)
{
	catalog_check_version();
	catalog_delete("state", arg_relation(table), false);
}
