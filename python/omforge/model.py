"""Runs containers."""

from typing import Any

import numpy as np

from omforge import _native
from omforge.errors import InputError
from omforge.flags import AnyPath, settings_of
from omforge.items import split_item, to_numpy


class Model:
    """A container on the bundled runtime. Threads may share one, and take turns."""

    def __init__(self, file: AnyPath, **flags: Any) -> None:
        self._model = _native.LoadedModel(settings_of({**flags, "file": file}))

    @property
    def input_names(self) -> list[str]:
        return self._model.input_names()

    def run(self, inputs: Any) -> dict[str, Any]:
        """Takes an array or a tensor, or for several inputs a dict or a tuple of them. Gives arrays by output name.

        A larger batch than the container's is run piece by piece. An output whose size varies, such as a detector's
        boxes, is then a list. A model with state goes on from where its last run ended.
        """
        arrays, label = split_item(inputs, self.input_names)
        if label is not None and isinstance(inputs, tuple | list):
            raise InputError(f"the model takes {', '.join(self.input_names)}, and got one value more")
        outputs: dict[str, Any] = {}
        for name, has_batch_axis, has_fixed_shape, pieces in self._model.run(list(map(to_numpy, arrays.values()))):
            if len(pieces) == 1:
                outputs[name] = pieces[0]
            elif has_fixed_shape and len({piece.shape for piece in pieces}) == 1:
                outputs[name] = np.concatenate(pieces) if has_batch_axis else np.stack(pieces)
            else:
                outputs[name] = pieces
        return outputs

    def reset_state(self) -> None:
        """Starts another stream."""
        self._model.reset_state()

    def save_state(self) -> bytes:
        return self._model.save_state()

    def restore_state(self, saved: bytes) -> None:
        self._model.restore_state(saved)


def load(file: AnyPath, **flags: Any) -> Model:
    """Opens a container. It takes `verify_key`, `decrypt_key`, `backend`, `precision` and `threads`."""
    return Model(file, **flags)
