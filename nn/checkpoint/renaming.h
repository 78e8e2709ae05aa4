/* Patterns for names, in which each * stands for any text. */
#ifndef NN_CHECKPOINT_RENAMING_H
#define NN_CHECKPOINT_RENAMING_H

enum { MOST_STARS = 4 };

int count_stars(const char *pattern);

/* `to`, with what the stars of `from` match in the name, or NULL if they do not. Each star takes as
 * little as it can. `from` has at most MOST_STARS, and `to` no more. The caller frees it. */
char *rename_by(const char *from, const char *to, const char *name);

#endif
