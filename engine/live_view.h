/* Linking new views to their bases (link.h), and taking stale ones again. */
#ifndef ENGINE_LIVE_VIEW_H
#define ENGINE_LIVE_VIEW_H

#include "engine/link.h"

/* These do nothing unless views are live. */

/* Takes over `view`, and gives it back. A reshape that one rank could not make without a copy is no
 * view in PyTorch, so for that it gives an independent tensor, or NULL if it fails. */
tensor *live_view_link(const op_call *call, tensor *base, tensor *view);
/* These give back the new tensor, which may be NULL. */
tensor *live_view_link_detached(tensor *base, tensor *view);
tensor *live_view_link_part(tensor *base, tensor *part);

#endif
