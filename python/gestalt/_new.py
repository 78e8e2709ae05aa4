"""The methods that make a tensor like another in all but shape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from gestalt._options import Options, takes_options
from gestalt._types import Ints

if TYPE_CHECKING:
    from gestalt._tensor import Tensor


class Methods:
    """They import late, since making a tensor needs the class that these are part of."""

    @takes_options
    def new_zeros(self: Any, *size: Ints, **options: Unpack[Options]) -> Tensor:
        """As `zeros`, by default with this tensor's dtype and placement, and broadcast."""
        from gestalt._creation import beside, zeros

        return zeros(*size, **beside(self, options))

    @takes_options
    def new_ones(self: Any, *size: Ints, **options: Unpack[Options]) -> Tensor:
        """As `ones`, by default with this tensor's dtype and placement, and broadcast."""
        from gestalt._creation import beside, ones

        return ones(*size, **beside(self, options))

    @takes_options
    def new_empty(self: Any, *size: Ints, **options: Unpack[Options]) -> Tensor:
        """As `empty`, by default with this tensor's dtype and placement, and broadcast."""
        from gestalt._creation import beside, empty

        return empty(*size, **beside(self, options))

    @takes_options
    def new_full(self: Any, size: Ints, fill_value: float, **options: Unpack[Options]) -> Tensor:
        """As `full`, by default with this tensor's dtype and placement, and broadcast."""
        from gestalt._creation import beside, full

        return full(size, fill_value, **beside(self, options))

    @takes_options
    def new_tensor(self: Any, data: Any, **options: Unpack[Options]) -> Tensor:
        """As `tensor`, by default with this tensor's dtype and placement, and broadcast."""
        from gestalt._creation import beside, tensor

        return tensor(data, **beside(self, options))
