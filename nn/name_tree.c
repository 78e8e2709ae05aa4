/* A trie of bytes, whose root is node 0. */
#include "nn/name_tree.h"

#include <fnmatch.h>
#include <string.h>

static int child_with(const name_tree *tree, int parent, char byte) {
  int node = tree->items[parent].child;
  while (node && tree->items[node].byte != byte)
    node = tree->items[node].sibling;
  return node;
}

void name_tree_add(name_tree *tree, const char *name, int number) {
  if (tree->count == 0)
    LIST_PUSH(*tree, (name_node){.number = NO_NAME});
  int node = 0;
  for (; *name; name++) {
    const int parent = node;
    node = child_with(tree, parent, *name);
    if (node)
      continue;
    const name_node added = {0, tree->items[parent].child, NO_NAME, *name};
    node = tree->items[parent].child = tree->count;
    LIST_PUSH(*tree, added);
  }
  tree->items[node].number = number;
}

/* NULL if no name begins so. */
static const name_node *descend(const name_tree *tree, const char *start, size_t length) {
  int node = 0;
  for (size_t i = 0; i < length; i++) {
    node = tree->count ? child_with(tree, node, start[i]) : 0;
    if (!node)
      return NULL;
  }
  return tree->count ? &tree->items[node] : NULL;
}

int name_tree_find(const name_tree *tree, const char *name) {
  const name_node *node = descend(tree, name, strlen(name));
  return node ? node->number : NO_NAME;
}

typedef struct search {
  const name_tree *tree;
  const char *pattern;
  char name[MOST_NAME_BYTES + 1];
  number_list found;
} search;

static void try_all_from(search *s, const name_node *node, size_t length) {
  s->name[length] = '\0';
  if (node->number != NO_NAME && fnmatch(s->pattern, s->name, 0) == 0)
    LIST_PUSH(s->found, node->number);
  for (int next = node->child; next; next = s->tree->items[next].sibling) {
    s->name[length] = s->tree->items[next].byte;
    try_all_from(s, &s->tree->items[next], length + 1);
  }
}

static int ascending(const void *a, const void *b) {
  return *(const int *)a - *(const int *)b;
}

number_list name_tree_match(const name_tree *tree, const char *pattern) {
  search s = {tree, pattern};
  const size_t plain = strcspn(pattern, "*?[\\");
  const name_node *node = descend(tree, pattern, plain);
  if (node && !pattern[plain] && node->number != NO_NAME)
    LIST_PUSH(s.found, node->number);
  if (!node || !pattern[plain])
    return s.found;
  memcpy(s.name, pattern, plain);
  try_all_from(&s, node, plain);
  if (s.found.count > 1)
    qsort(s.found.items, (size_t)s.found.count, sizeof(int), ascending);
  return s.found;
}
