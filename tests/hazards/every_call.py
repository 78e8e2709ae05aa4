"""Writes a call of each exported function, for test_every_call.c: every_call.py ROOT OUTPUT."""

import re
import sys
from pathlib import Path

# Whatever holds a tensor, by its type or its whole declaration. The test makes each stale in turn.
TENSORS = {
    "gt_tensor": "TENSOR({})",
    "const gt_tensor *": "&TENSOR({})",
    "gt_tensor *stream": "(gt_tensor[]){{TENSOR({})}}",
    "const gt_named_tensor *": '&(gt_named_tensor){{"w", TENSOR({})}}',
    "gt_batch_norm_layer": "(gt_batch_norm_layer){{TENSOR({})}}",
}
OBJECTS = "checkpoint graph image_folder image_loader layout model op optimizer placement scaler"
OBJECTS += " site token_file weights"
OTHERS = {f"gt_{name}": f"made.{name}" for name in OBJECTS.split()} | {
    "gt_device": "test_device",
    "gt_dtype": "GT_F32",
    "gt_shape": "GT_SHAPE(2, 2)",
    "gt_dims": "GT_DIMS(1, 0)",
    "gt_function": "first_input",
    "gt_step_function": "no_step",
    "struct DLManagedTensor *managed": "&foreign",
    "int64_t high": "2",
    "const char *": '"w"',
    "int": "1",
    "int64_t": "1",
    "double": "0.5",
}


def argument(declaration, tensors):
    kind = re.sub(r"\w+$", "", declaration).strip()
    if form := TENSORS.get(declaration) or TENSORS.get(kind):
        tensors.append(declaration)
        return form.format(len(tensors) - 1)
    if form := OTHERS.get(declaration) or OTHERS.get(kind):
        return form
    base = kind.removeprefix("const ").rstrip(" *")
    if not kind.endswith("*"):
        return f"({base}){{0}}"
    if OTHERS.get(base, "").startswith("made."):
        return OTHERS[base]
    return "NULL" if base.endswith("_options") else "(void *)room"


def call(name, parameters):
    tensors = []
    declarations = [text.strip() for text in " ".join(parameters.split()).split(",")]
    arguments = [argument(text, tensors) for text in declarations if text not in ("void", "...")]
    return f"CALL({name}, {len(tensors)}, ({', '.join(arguments)}))\n"


def main(root, output):
    headers = "".join(path.read_text() for path in root.glob("include/gestalt/*.h"))
    headers = re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)
    declared = dict(re.findall(r"^\w[\w *]*?\b(gt_\w+)\(([^()]*)\)", headers, re.MULTILINE))
    names = (root / "cmake/exports.txt").read_text().split()
    output.write_text("".join(call(name, declared[name]) for name in names))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
