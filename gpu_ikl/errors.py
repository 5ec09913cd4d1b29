"""Errors that a user can act on. The command line prints each as one line."""


class GpuIklError(Exception):
    """Base of the errors that name their cause and, where there is one, the remedy."""


class BackendError(GpuIklError, RuntimeError):
    """A back end that was asked for cannot run here."""


class InputError(GpuIklError, ValueError):
    """A frame, setting or file is not what it has to be."""


class InputTypeError(InputError, TypeError):
    """A frame is not an array of a supported type."""


class FrameFormatError(InputError):
    """A sound frame, but not of the size, type or colour that the model was started with."""


class NotReadyError(GpuIklError, RuntimeError):
    """The model was asked for something that it has only after warm-up."""
