"""The job contract, and everything that runs a job."""

__version__ = "0.10.0"
