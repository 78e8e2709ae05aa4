"""The releases whose programs must keep working, and the few of their tests that may fail."""

import enum

RELEASES = ["8b44259"]


class Pins(enum.Enum):
    """The only grounds for an exception: what the released test insists on."""

    MENDED_REFUSAL = "the refusal of something that is now accepted"
    MENDED_RESULT = "a wrong result that has been corrected"
    PRIVATE_NAME = "a private name"
    WORDING = "the wording of a message"
    COST = "a cost, such as a count of collectives or of bytes"


# Released Python tests that must fail today. An entry whose test passes, or does not exist, fails
# the guard. Each is written as
#   ("8b44259", "tests/python/test_nn.py::test_name[case]", Pins.WORDING, "What changed, and why."),
EXCEPTIONS = [
    (
        "8b44259",
        "tests/python/test_tensors.py::test_bad_input_raises_and_leaves_no_trace"
        "[x[x > 0]-NotImplementedError-masked_fill]",
        Pins.MENDED_REFUSAL,
        "A mask can now be read with.",
    ),
    (
        "8b44259",
        "tests/python/test_tensors.py::test_bad_input_raises_and_leaves_no_trace"
        "[x[::-1]-Error-step]",
        Pins.MENDED_REFUSAL,
        "A slice may now have a negative step.",
    ),
    (
        "8b44259",
        "tests/python/test_tensors.py::test_bad_input_raises_and_leaves_no_trace"
        "[flow.nn.Embedding(2, 2, padding_idx=0)-TypeError-padding_idx]",
        Pins.MENDED_REFUSAL,
        "An embedding now takes padding_idx.",
    ),
    (
        "8b44259",
        "tests/python/test_tensors.py::test_bad_input_raises_and_leaves_no_trace"
        "[flow.nn.Graph()-NotImplementedError-capture]",
        Pins.MENDED_REFUSAL,
        "nn.Graph now exists.",
    ),
    (
        "8b44259",
        "tests/python/test_tensors.py::test_bad_input_raises_and_leaves_no_trace"
        "[flow.optim.Adam([x], weight_decay=0.1)-NotImplementedError-AdamW]",
        Pins.MENDED_REFUSAL,
        "Adam now has weight decay.",
    ),
    (
        "8b44259",
        "tests/python/test_nn.py::test_errors_leave_a_captured_step",
        Pins.WORDING,
        "The message now names Tensor.item to a Python user, where it named gt_item.",
    ),
    (
        "8b44259",
        "tests/python/test_tensors.py::test_bad_input_raises_and_leaves_no_trace"
        "[x.T.zero_()-Error-read-only]",
        Pins.MENDED_REFUSAL,
        "Every view can now be written through.",
    ),
    (
        "8b44259",
        "tests/python/test_tensors.py::test_bad_input_raises_and_leaves_no_trace"
        "[flow.amp.GradScaler('cuda')-TypeError-no device]",
        Pins.MENDED_REFUSAL,
        "The scaler now takes a device, as PyTorch's does.",
    ),
    (
        "8b44259",
        "tests/python/test_tensors.py::test_bad_input_raises_and_leaves_no_trace"
        "[copy.copy(flow.optim.SGD([x]))-TypeError-cannot be copied]",
        Pins.MENDED_REFUSAL,
        "An optimiser can now be copied.",
    ),
    (
        "8b44259",
        "tests/python/test_tensors.py::test_bad_input_raises_and_leaves_no_trace"
        "[copy.deepcopy(flow.amp.GradScaler())-TypeError-cannot be copied]",
        Pins.MENDED_REFUSAL,
        "A scaler can now be copied.",
    ),
]
