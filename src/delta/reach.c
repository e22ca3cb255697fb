/*
 * reach.c
 *	  A block with outer joins or subqueries as a keyed stage: its leaves, and how they are linked.
 *
 * The README has the rule and why it holds.  Leaving a condition out only ever adds keys.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "delta/inspect.h"
#include "delta/reach.h"
#include "util/query.h"
#include "util/types.h"

/* Items that are joined by inner joins.  A nullable side or a subquery is a scope within it. */
struct Scope
{
	Scope *parent;
	List *conditions; /* that hold wherever its rows have any effect */
};

/* A query in the block, while it is being walked. */
typedef struct Level
{
	struct Level *outer;
	DeltaPlan *plan;
	Reach *reach;
	Query *query;
	Scope *scope;
	Leaf **leaves;	 /* by range table index; NULL for an item whose values are computed */
	List *qualified; /* pairs of a scope and a condition on it, as the query has it */
} Level;

typedef struct Translation
{
	Level *level;
	SubLink *value; /* a subquery that stands for the first column of "value_leaf" */
	Leaf *value_leaf;
	bool failed;
} Translation;

static Level *add_level(Level *outer, Query *query);
static Node *translate_node(Node *node, Translation *translation);

static Scope *
scope_within(Scope *parent)
{
	Scope *scope = palloc0(sizeof(Scope));

	scope->parent = parent;
	return scope;
}

/* Do the leaf's rows exist wherever the scope's do, so that its values are never made-up NULLs? */
static bool
is_real_for(const Leaf *leaf, const Scope *scope)
{
	while (scope && scope != leaf->scope)
		scope = scope->parent;
	return scope != NULL;
}

static Leaf *
add_leaf(Reach *reach, Query *query, Scope *scope)
{
	Leaf *leaf = palloc0(sizeof(Leaf));

	reach->leaves = lappend(reach->leaves, leaf);
	leaf->number = list_length(reach->leaves);
	leaf->query = query;
	leaf->scope = scope;
	return leaf;
}

static Var *
leaf_column(const Leaf *leaf, int column)
{
	return makeVarFromTargetEntry(leaf->number, list_nth(leaf->query->targetList, column));
}

static Node *
translate_var(Var *column, Translation *translation)
{
	Level *own = translation->level;
	Level *level = own;
	RangeTblEntry *rte;
	Node *result = (Node *) column;

	for (Index up = 0; up < column->varlevelsup; up++)
		level = level->outer;
	rte = rt_fetch(column->varno, level->query->rtable);
	if (column->varattno > 0 && rte->rtekind == RTE_JOIN)
	{
		translation->level = level;
		result = translate_node(list_nth(rte->joinaliasvars, column->varattno - 1), translation);
		translation->level = own;
	}
	else if (column->varattno > 0 && level->leaves[column->varno] &&
			 level->query->groupingSets == NIL)
		result = (Node *) leaf_column(level->leaves[column->varno], column->varattno - 1);
	else
		translation->failed = true;
	return result;
}

static Node *
translate_node(Node *node, Translation *translation)
{
	if (node && IsA(node, Var))
		return translate_var((Var *) node, translation);
	if (node && node == (Node *) translation->value)
		return (Node *) leaf_column(translation->value_leaf, 0);
	if (node && (IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
				 IsA(node, GroupingFunc) || IsA(node, Param) || IsA(node, CaseTestExpr)))
	{
		translation->failed = true;
		return node;
	}
	return expression_tree_mutator(node, translate_node, translation);
}

/* The expression on leaves' columns, or NULL if it uses anything else. */
static Node *
translate(Translation translation, Node *expr)
{
	expr = translate_node(expr, &translation);
	return translation.failed || expression_returns_set(expr) ? NULL : expr;
}

/* The one leaf that the expression reads, or NULL. */
static Leaf *
only_leaf(const Reach *reach, Node *expr)
{
	int number;

	return expr && bms_get_singleton_member(expr_items(expr), &number)
			   ? list_nth(reach->leaves, number - 1)
			   : NULL;
}

/* Can a comparison with the expression be true only for a row that its leaf really has? */
static bool
needs_real_row(const Leaf *leaf, Node *expr, const Scope *scope)
{
	return leaf && (is_real_for(leaf, scope) || IsA(strip_implicit_coercions(expr), Var));
}

/* The subquery's NULLs, which can affect any row. */
static void
add_null_leaf(Level *level, Leaf *leaf, Node *value)
{
	Leaf *nulls = add_leaf(level->reach, leaf->query, leaf->scope);

	nulls->filters = list_make1(
		expr_null_test((Expr *) expr_move_item(value, leaf->number, nulls->number), IS_NULL));
}

static Node *
parameters_as_columns(Node *node, Leaf *leaf)
{
	if (node && IsA(node, Param))
		return (Node *) leaf_column(leaf, ((Param *) node)->paramid - 1);
	return expression_tree_mutator(node, parameters_as_columns, leaf);
}

/*
 * x IN (subquery), and its like.  Where the difference between false and NULL matters, a NULL in
 * the subquery can affect any row, and any of its rows can affect one whose x is NULL.
 */
static void
link_membership(Level *level, SubLink *sublink, Leaf *leaf, bool only_truth_matters)
{
	OpExpr *test = copyObject(is_andclause(sublink->testexpr) && sublink->subLinkType == ANY_SUBLINK
								  ? linitial(((BoolExpr *) sublink->testexpr)->args)
								  : (OpExpr *) sublink->testexpr);
	Node *tested =
		is_comparison((Node *) test) ? translate((Translation){level}, linitial(test->args)) : NULL;
	Leaf *toward = only_leaf(level->reach, tested);
	Leaf *any;

	if (toward == NULL || !(only_truth_matters ? needs_real_row(toward, tested, level->scope)
											   : is_real_for(toward, level->scope)))
		return;
	if (sublink->subLinkType == ALL_SUBLINK)
	{
		if (!OidIsValid(test->opno = get_negator(test->opno)))
			return;
		test->opfuncid = get_opcode(test->opno);
	}
	test->args = list_make2(tested, parameters_as_columns(lsecond(test->args), leaf));
	leaf->toward = toward;
	leaf->links = list_make1(test);
	if (only_truth_matters)
		return;
	add_null_leaf(level, leaf, lsecond(test->args));
	any = add_leaf(level->reach, leaf->query, leaf->scope);
	any->toward = toward;
	any->links = list_make1(expr_null_test((Expr *) tested, IS_NULL));
}

static bool
gives_one_row(DeltaPlan *plan, Query *query)
{
	List *items = jointree_items((Node *) query->jointree, false);
	RangeTblEntry *rte =
		list_length(items) == 1 ? rt_fetch(linitial_int(items), query->rtable) : NULL;

	if (rte == NULL || query->jointree->quals || query->hasTargetSRFs ||
		!IsA(linitial(query->jointree->fromlist), RangeTblRef))
		return false;
	if (rte->rtekind == RTE_SUBQUERY)
		return reads_tables((Node *) rte) && gives_one_row(plan, rte->subquery);
	return stage_of_item(plan, rte) && stage_of_item(plan, rte)->one_row;
}

/* x < (one value): only an x between the old value and the new can be affected. */
static void
link_comparison(Level *level, OpExpr *comparison, SubLink *sublink, Leaf *leaf)
{
	for (int side = 0; side < 2; side++)
	{
		Node *compared = translate((Translation){level}, list_nth(comparison->args, side));
		Node *value =
			translate((Translation){level, sublink, leaf}, list_nth(comparison->args, 1 - side));
		Leaf *toward = only_leaf(level->reach, compared);

		if (only_leaf(level->reach, value) != leaf ||
			!needs_real_row(toward, compared, level->scope) || !is_builtin_comparison(comparison))
			continue;
		leaf->toward = toward;
		leaf->comparison = copyObject(comparison);
		leaf->comparison->args = list_make2(compared, value);
		add_null_leaf(level, leaf, value);
	}
}

static bool
is_condition(Level *level, Node *expr)
{
	ListCell *lc;

	foreach (lc, level->qualified)
	{
		if (lsecond((List *) lfirst(lc)) == expr)
			return true;
	}
	return false;
}

typedef struct SublinkSearch
{
	Level *level;
	OpExpr *comparison; /* the innermost that is being walked */
} SublinkSearch;

static void
add_sublink(SublinkSearch *search, SubLink *sublink)
{
	Level *level = search->level;
	Leaf *leaf;

	if (is_correlated(sublink->subselect))
	{
		add_level(level, (Query *) sublink->subselect);
		return;
	}
	sublink->subselect = (Node *) normalize(level->plan, (Query *) sublink->subselect);
	if (level->plan->obstacle)
		return;
	leaf = add_leaf(level->reach, copyObject((Query *) sublink->subselect),
					scope_within(level->scope));
	if (sublink->subLinkType == ANY_SUBLINK || sublink->subLinkType == ALL_SUBLINK)
		link_membership(level, sublink, leaf,
						sublink->subLinkType == ANY_SUBLINK &&
							is_condition(level, (Node *) sublink));
	else if (sublink->subLinkType == EXPR_SUBLINK && search->comparison &&
			 gives_one_row(level->plan, leaf->query))
		link_comparison(level, search->comparison, sublink, leaf);
}

static bool
add_sublinks(Node *node, SublinkSearch *search)
{
	SublinkSearch below = {search->level,
						   node && is_comparison(node) ? (OpExpr *) node : search->comparison};

	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, SubLink) && reads_tables(((SubLink *) node)->subselect))
		add_sublink(search, (SubLink *) node);
	return expression_tree_walker(node, add_sublinks, &below);
}

static void
add_item(Level *level, int item, Scope *scope)
{
	RangeTblEntry *rte = rt_fetch(item, level->query->rtable);
	bool is_subquery = rte->rtekind == RTE_SUBQUERY;

	if (is_subquery && is_correlated((Node *) rte->subquery))
	{
		if (reads_tables((Node *) rte))
			add_level(level, rte->subquery);
		return;
	}
	if (is_subquery)
		rte->subquery = normalize(level->plan, rte->subquery);
	else if (rte->rtekind != RTE_RELATION && rte->rtekind != RTE_NAMEDTUPLESTORE &&
			 (reads_tables((Node *) rte) || is_correlated((Node *) rte)))
		return;
	if (level->plan->obstacle == NULL)
		level->leaves[item] = add_leaf(level->reach, query_of_item(rte), scope);
}

static void
note_conditions(Level *level, Node *quals, Scope *scope)
{
	ListCell *lc;

	foreach (lc, expr_conjuncts(quals))
		level->qualified = lappend(level->qualified, list_make2(scope, lfirst(lc)));
}

static void
add_tree(Level *level, Node *tree, Scope *scope)
{
	JoinExpr *join = (JoinExpr *) tree;
	ListCell *lc;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		add_item(level, ((RangeTblRef *) tree)->rtindex, scope);
	else if (IsA(tree, FromExpr))
	{
		foreach (lc, ((FromExpr *) tree)->fromlist)
			add_tree(level, lfirst(lc), scope);
		note_conditions(level, ((FromExpr *) tree)->quals, scope);
	}
	else
	{
		Scope *left = join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL
						  ? scope_within(scope)
						  : scope;
		Scope *right = join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL
						   ? scope_within(scope)
						   : scope;

		add_tree(level, join->larg, left);
		add_tree(level, join->rarg, right);
		if (join->jointype != JOIN_FULL)
			note_conditions(level, join->quals, join->jointype == JOIN_RIGHT ? left : right);
	}
}

static Level *
add_level(Level *outer, Query *query)
{
	Level *level = palloc(sizeof(Level));
	SublinkSearch search = {0};
	ListCell *lc;

	check_stack_depth();
	*level = (Level){outer,
					 outer->plan,
					 outer->reach,
					 query,
					 scope_within(outer->scope),
					 palloc0((list_length(query->rtable) + 1) * sizeof(Leaf *))};
	add_tree(level, (Node *) query->jointree, level->scope);
	foreach (lc, query->setOperations ? query->rtable : NIL)
	{
		if (lfirst_node(RangeTblEntry, lc)->rtekind == RTE_SUBQUERY)
			add_item(level, foreach_current_index(lc) + 1, scope_within(level->scope));
	}
	foreach (lc, level->qualified)
	{
		Scope *scope = linitial((List *) lfirst(lc));
		Node *condition = translate((Translation){level}, lsecond((List *) lfirst(lc)));

		if (condition)
			scope->conditions = lappend(scope->conditions, condition);
	}
	search.level = level;
	query_tree_walker(query, add_sublinks, &search, QTW_IGNORE_RT_SUBQUERIES);
	return level;
}

/* The leaf that the condition compares this one with, if it can serve as a link to it; or NULL. */
static Leaf *
linked_by(const Reach *reach, const Leaf *leaf, Node *condition)
{
	for (int side = 0; is_comparison(condition) && side < 2; side++)
	{
		Node *other = list_nth(((OpExpr *) condition)->args, 1 - side);
		Leaf *toward = only_leaf(reach, other);

		if (only_leaf(reach, list_nth(((OpExpr *) condition)->args, side)) == leaf &&
			toward != leaf && needs_real_row(toward, other, leaf->scope))
			return toward;
	}
	return NULL;
}

static bool
try_to_link(Reach *reach, Leaf *leaf, List *attached, bool by_equality)
{
	ListCell *lc;

	if (leaf->toward)
		return list_member_ptr(attached, leaf->toward);
	foreach (lc, leaf->scope->conditions)
	{
		Leaf *toward = linked_by(reach, leaf, lfirst(lc));

		if (leaf->toward == NULL && list_member_ptr(attached, toward) &&
			(!by_equality || is_equality(lfirst(lc))))
			leaf->toward = toward;
	}
	foreach (lc, leaf->toward ? leaf->scope->conditions : NIL)
	{
		if (linked_by(reach, leaf, lfirst(lc)) == leaf->toward)
			leaf->links = lappend(leaf->links, lfirst(lc));
	}
	return leaf->toward != NULL;
}

/* Grows a tree from the root, breadth first, and by equalities for as long as there are any. */
static void
link_leaves(Reach *reach)
{
	List *attached = reach->root ? list_make1(reach->root) : NIL;
	bool by_equality = true;
	ListCell *lc;

	while (attached != NIL)
	{
		List *found = NIL;

		foreach (lc, list_difference_ptr(reach->leaves, attached))
		{
			if (try_to_link(reach, lfirst(lc), attached, by_equality))
				found = lappend(found, lfirst(lc));
		}
		if (found == NIL && !by_equality)
			break;
		by_equality = found != NIL;
		attached = list_concat(attached, found);
	}
	foreach (lc, list_difference_ptr(reach->leaves, attached))
	{
		Leaf *leaf = lfirst(lc);

		*leaf = (Leaf){leaf->number, leaf->query, leaf->scope, leaf->filters};
	}
}

static void
find_filters(Reach *reach)
{
	ListCell *each;
	ListCell *lc;

	foreach (each, reach->leaves)
	{
		Leaf *leaf = lfirst(each);

		foreach (lc, leaf->scope->conditions)
		{
			if (only_leaf(reach, lfirst(lc)) == leaf)
				leaf->filters = lappend(leaf->filters, lfirst(lc));
		}
	}
}

/* How many conditions of subqueries and nullable sides refer to the leaf. */
static int
count_dependents(const Reach *reach, const Leaf *leaf)
{
	int count = 0;
	ListCell *each;
	ListCell *lc;

	foreach (each, reach->leaves)
	{
		Leaf *other = lfirst(each);

		count += other->toward == leaf;
		foreach (lc, other->scope == leaf->scope ? NIL : other->scope->conditions)
			count += linked_by(reach, other, lfirst(lc)) == leaf;
	}
	return count;
}

/* Statistics play no part: the choice must come out the same for as long as the stage's table
 * lasts. */
static int
choose_root(Level *top)
{
	int best = 0;
	int most = -1;

	for (int item = 1; item <= list_length(top->query->rtable); item++)
	{
		Leaf *leaf = top->leaves[item];

		if (leaf && leaf->scope == top->scope && count_dependents(top->reach, leaf) > most)
		{
			best = item;
			most = count_dependents(top->reach, leaf);
		}
	}
	return best;
}

/* The root's columns that others are linked by, or if there are none, that it is filtered by. */
static List *
linking_columns(const Reach *reach)
{
	List *conditions = NIL;
	List *columns = NIL;
	ListCell *lc;

	foreach (lc, reach->leaves)
	{
		Leaf *leaf = lfirst(lc);

		if (leaf->toward == reach->root)
			conditions = lappend(conditions, leaf->comparison ? (Node *) leaf->comparison
															  : (Node *) leaf->links);
	}
	foreach (lc, pull_var_clause((Node *) (conditions ? conditions : reach->root->filters), 0))
	{
		Var *column = lfirst(lc);

		if (column->varno == reach->root->number && type_can_be_key(column->vartype))
			columns = list_append_unique_int(columns, column->varattno - 1);
	}
	return columns;
}

/* For a block that reads one linear query. */
Reach *
reach_of_input(Query *input, List *keys)
{
	Reach *reach = palloc0(sizeof(Reach));
	Leaf *leaf = add_leaf(reach, copyObject(input), NULL);

	reach->root = keys ? leaf : NULL;
	reach->keys = keys;
	return reach;
}

/* Takes a query that has nothing but FROM, WHERE and a select list. */
Query *
split_joins(DeltaPlan *plan, Query *query)
{
	Reach *reach = palloc0(sizeof(Reach));
	Level *top = add_level(&(Level){.plan = plan, .reach = reach}, query);
	int item = plan->obstacle ? 0 : choose_root(top);
	RangeTblEntry *rte = item > 0 ? rt_fetch(item, query->rtable) : NULL;
	ListCell *lc;

	if (plan->obstacle)
		return query;
	reach->root = top->leaves[item];
	reach->signature = makeStringInfo();
	foreach (lc, reach->leaves)
		reach->root_is_joined |=
			lfirst(lc) != reach->root && ((Leaf *) lfirst(lc))->scope == top->scope;
	find_filters(reach);
	link_leaves(reach);
	if (rte)
	{
		reach->keys = expose_row_key(plan, query, item, reach->signature);
		reach->root->query = query_of_item(rte);
		if (reach->keys == NIL)
			reach->keys = linking_columns(reach);
	}
	if (reach->keys == NIL)
	{
		reach->root = NULL;
		link_leaves(reach);
	}
	return keyed_stage(plan, query, rte ? list_select(rte_columns(rte, item, 0), reach->keys) : NIL,
					   reach, "outer joins, subqueries or clock bounds");
}
