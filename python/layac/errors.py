"""What the library's failures become. Each is also the built-in exception that upstream raises."""


class Error(Exception):
    """A failure of the library. `code` is a stable word, such as "invalid_json"."""

    code = ""
    status = 0  # The layac_status.


class RequestError(Error, ValueError):
    """The input is malformed, invalid or past a limit."""

    status = 1


class SchemaError(RequestError):
    """A schema asks for something that a decision cannot give."""


class ArgumentError(Error, ValueError):
    """An option is wrong."""

    status = 2


class ModelError(Error, ValueError):
    """A model's file is damaged, misshapen or unsupported."""

    status = 3


class NotFoundError(Error, FileNotFoundError):
    """No such file or model."""

    status = 4


class StorageError(Error, OSError):
    """A file could not be read or written."""

    status = 5


class OutOfMemoryError(Error, MemoryError):
    """The host or the device ran out of memory."""

    status = 6


class DeviceError(Error, RuntimeError):
    """The device is missing or failed, or a custom kernel did."""

    status = 7


class NumericError(Error, FloatingPointError):
    """The model computed a value that is not finite."""

    status = 8


class NetworkError(Error, ConnectionError):
    """A download failed."""

    status = 9


class CancelledError(Error, RuntimeError):
    """The work was cancelled."""

    status = 10
