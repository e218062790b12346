"""From a request to a job that is durable and started."""
