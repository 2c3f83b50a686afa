"""All that knows about Ray: the session, the nodes, the actors and the tasks."""
