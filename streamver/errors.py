"""The errors that streamver raises on purpose. Each message names the cause."""


class StreamverError(Exception):
    """Base class of all the others."""


class AudioError(StreamverError, ValueError):
    """Audio that cannot be read or used."""


class EnrolmentError(StreamverError, ValueError):
    """Audio that would make a poor or unsafe speaker model."""


class ModelError(StreamverError):
    """A model that is missing, damaged or not calibrated for the settings."""


class SettingsError(StreamverError, ValueError):
    """A setting that is unknown or out of range."""


class StoreError(StreamverError):
    """A speaker store that cannot be read or written, or a name that does not fit it."""


class UnknownSpeakerError(StoreError, LookupError):
    """A name that is not enrolled."""
