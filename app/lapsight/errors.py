"""Failures that a user can act on. Each message names the cause and the way out."""


class LapsightError(Exception):
    """Shown to the user as it is, so it never holds an uploaded file's name."""

    status = 500


class InputError(LapsightError):
    """A picture, video, label file or option that can't be used."""

    status = 422


class UnsupportedMediaError(InputError):
    status = 415


class TooLargeError(InputError):
    status = 413


class BundleError(LapsightError):
    """A model bundle, or its backbone, is missing or damaged."""


class OverloadedError(LapsightError):
    status = 503
