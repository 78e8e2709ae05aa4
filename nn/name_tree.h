/* Names with a number each, found whole or by a shell pattern. A zeroed tree is empty. */
#ifndef NN_NAME_TREE_H
#define NN_NAME_TREE_H

#include "runtime/list.h"

enum { NO_NAME = -1, MOST_NAME_BYTES = 255 };

typedef struct name_node {
  int child, sibling; /* 0 for none */
  int number;         /* of the name that ends here, or NO_NAME */
  char byte;
} name_node;

typedef LIST(name_node) name_tree;
typedef LIST(int) number_list;

/* The name is new and has at most MOST_NAME_BYTES. The number is not negative. */
void name_tree_add(name_tree *tree, const char *name, int number);
/* Its number, or NO_NAME. */
int name_tree_find(const name_tree *tree, const char *name);
/* The numbers of the names that match, ascending, in a list that the caller frees. It tries only
 * the names that begin as the pattern does before its first wildcard. */
number_list name_tree_match(const name_tree *tree, const char *pattern);

#endif
