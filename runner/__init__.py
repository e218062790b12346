"""The job contract, and everything that runs a job."""

__version__ = "0.8.0"
