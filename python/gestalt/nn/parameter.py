"""The place from which many PyTorch models import these."""

from gestalt.nn._module import Buffer as Buffer, Parameter as Parameter
