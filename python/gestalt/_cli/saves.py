"""The checkpoints of a run of `gestalt train`."""

from collections.abc import Mapping
from typing import Any

import gestalt as flow
from gestalt._cli.batches import Place
from gestalt._cli.messages import UsageError, say
from gestalt._cli.sources import explained
from gestalt._cli.trainer import Trainer

_WATCHED = "steps", "warmup", "batch", "context", "lr", "weight_decay"


class _Trained:
    """A model without its frozen parameters, which its own files still have."""

    def __init__(self, trainer: Trainer) -> None:
        stored = trainer.model.state_dict(keep_vars=True)
        buffers = {name: each for name, each in trainer.model.named_buffers() if name in stored}
        self._tensors = trainer.parameters | buffers

    def state_dict(self) -> dict[str, Any]:
        return self._tensors

    def load_state_dict(self, restored: Mapping[str, Any]) -> None:
        """The checkpoint has written to the tensors themselves."""


class Saves:
    """Without a folder for them, there are none."""

    def __init__(self, flags: Any, trainer: Trainer) -> None:
        self._flags, self._trainer = flags, trainer
        self._checkpoint = None
        if flags.checkpoint:
            parts: Any = {"model": _Trained(trainer), "optimizer": trainer.optimizer}
            parts |= {"scaler": trainer.scaler} if trainer.scaler.is_enabled() else {}
            with explained(f"cannot keep checkpoints in {flags.checkpoint}"):
                self._checkpoint = flow.Checkpoint(flags.checkpoint, parts, keep=flags.keep or 1)
            flow.catch_stop_signals()

    def _restore(self, checkpoint: flow.Checkpoint) -> dict[str, Any] | None:
        folder, stored = self._flags.checkpoint, checkpoint._stored_names("model")
        if stored and not self._flags.resume:
            raise UsageError(
                f"{folder} already holds a checkpoint. "
                "Add --resume, or give --checkpoint another folder"
            )
        if stored and (differing := stored ^ _Trained(self._trainer).state_dict().keys()):
            raise UsageError(
                f"the checkpoint in {folder} differs from the model in {min(differing)}. "
                "Give the --model and --lora that the run began with"
            )
        with explained(f"cannot resume from {folder}"):
            return checkpoint.restore()

    def resume(self) -> tuple[int, Place]:
        """Gives the steps that are done, and the place in the data. The seed becomes the run's."""
        flags = self._flags
        if not (self._checkpoint and (progress := self._restore(self._checkpoint))):
            if flags.resume:
                say(f"{flags.checkpoint} holds no checkpoint, so training starts at step 1")
            return 0, Place()
        say(f"resumed from {flags.checkpoint} after step {progress['step']}")
        for name in _WATCHED:
            if (now := getattr(flags, name)) != progress[name]:
                say(f"warning: --{name.replace('_', '-')} was {progress[name]}, and is now {now}")
        if flags.data_bytes != progress["data_bytes"]:
            say("warning: the data has changed in size, so some may be repeated or passed over")
        if flags.seed != progress["seed"]:
            say(f"warning: --seed is ignored, since the run began with {progress['seed']}")
        flags.seed = progress["seed"]
        return progress["step"], Place(*progress["place"])

    def require_finite(self, step: int) -> None:
        """A step's loss comes before its update, so it does not vouch for the weights."""
        with flow.no_grad():
            spoilt = {
                k: p.isfinite().logical_not().any() for k, p in self._trainer.parameters.items()
            }
        for name, is_spoilt in spoilt.items():
            if is_spoilt.item():
                raise UsageError(
                    f"training diverged: {name} is not finite after step {step}. Lower --lr"
                )

    def after_step(self, step: int, place: Place) -> bool:
        """Saves if that is due, and gives whether training should stop."""
        flags = self._flags
        if not self._checkpoint:
            return False
        self._checkpoint.poll()
        stops = flow.stop_requested() or step >= (flags.stop_after or flags.steps)
        if stops or step == flags.steps or (flags.save_every and step % flags.save_every == 0):
            self.require_finite(step)
            settings = {name: getattr(flags, name) for name in (*_WATCHED, "seed", "data_bytes")}
            self._checkpoint.save({"step": step, "place": [*place]} | settings)
        return bool(stops)

    def close(self) -> None:
        if self._checkpoint:
            self._checkpoint.close()
