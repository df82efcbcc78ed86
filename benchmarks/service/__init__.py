"""Both stores under the load of a service: many processes, and many sessions."""
